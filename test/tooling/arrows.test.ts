import { spawnSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { tempDir } from "../support/index.ts";

const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const RULES = inRepository(".dependency-cruiser.cjs");
const WORKSPACES = ["proto", "test"].concat(
  ["sketch", "core", "fold", "runtime", "store", "kafka", "formats"].map((name) => `packages/${name}`),
  ["worker", "merger", "cli"].map((name) => `services/${name}`),
);

// A file, what it imports, and the rule that this breaks, if any.
const CASES = [
  ["proto/src/a.ts", "@sketchd/sketch", "proto-imports-nothing"],
  ["packages/sketch/src/a.ts", "@sketchd/core", "sketch-imports-only-proto"],
  ["packages/core/src/a.ts", "@sketchd/fold", "packages-import-no-more-than-core"],
  ["packages/kafka/src/a.ts", "@sketchd/store", "packages-import-no-more-than-async"],
  ["packages/formats/src/a.ts", "@sketchd/store", "formats-import-no-more-than-fold"],
  ["packages/runtime/src/a.ts", "@sketchd/fold", "runtime-imports-no-more-than-formats"],
  ["packages/client/src/a.ts", "@sketchd/core", "client-imports-only-the-types-of-answers"],
  ["packages/library/src/a.ts", "@sketchd/core", "library-imports-only-client-and-sketch"],
  ["services/query/src/redis/a.ts", "../http/a.ts", "redis-port-imports-no-http"],
  ["services/query/src/http/a.ts", "@sketchd/core"],
  ["services/worker/src/a.ts", "@sketchd/merger", "services-import-no-service-or-adapter"],
  [
    "services/worker/src/b.ts",
    "../../../packages/kafka/src/index.ts",
    "services-import-no-service-or-adapter",
  ],
  ["services/cli/src/a.ts", "kafkajs", "only-kafka-imports-kafkajs"],
  ["services/cli/src/g.ts", "async-mutex", "only-async-imports-async-mutex"],
  ["packages/kafka/src/b.ts", "classic-level", "only-store-imports-classic-level"],
  ["packages/fold/src/a.ts", "node:fs/promises", "no-io-modules-in-pure-packages"],
  ["packages/core/src/b.ts", "undici", "no-io-libraries-in-pure-packages"],
  ["services/cli/src/b.ts", "@sketchd/test", "source-imports-no-test-code"],
  ["services/cli/src/c.ts", "./d.ts", "no-cycles"],
  ["services/cli/src/d.ts", "./c.ts"],
  ["services/cli/src/e.ts", "./missing.ts", "imports-resolve"],
  ["services/cli/src/f.ts", "@sketchd/kafka"],
  ["services/merger/src/a.ts", "@sketchd/runtime"],
  ["services/merger/src/a.test.ts", "@sketchd/store"],
  ["packages/kafka/src/c.ts", "kafkajs"],
  ["packages/store/src/a.ts", "@sketchd/core"],
  ["packages/core/src/c.ts", "node:crypto"],
];

test("each dependency rule catches what breaks it, and nothing else", () => {
  const root = tempDir();
  function write(path, text) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  mkdirSync(join(root, "node_modules/@sketchd"), { recursive: true });
  for (const workspace of WORKSPACES) {
    write(`${workspace}/package.json`, '{ "exports": "./src/index.ts" }');
    write(`${workspace}/src/index.ts`, "");
    symlinkSync(join(root, workspace), join(root, "node_modules/@sketchd", workspace.split("/").at(-1)));
  }
  for (const library of ["async-mutex", "kafkajs", "classic-level", "undici"])
    write(`node_modules/${library}/index.js`, "");
  for (const [file, imported] of CASES) write(file, `import "${imported}";`);

  const args = ["--config", RULES, "--output-type", "json", "proto", "packages", "services"];
  const { stdout } = spawnSync(inRepository("node_modules/.bin/depcruise"), args, {
    cwd: root,
    encoding: "utf8",
  });
  const found = JSON.parse(stdout).summary.violations.map(
    ({ from, rule }) => `${from} ${rule.name} ${rule.severity}`,
  );

  const broken = CASES.filter(([, , rule]) => rule);
  expect(found.toSorted()).toEqual(broken.map(([file, , rule]) => `${file} ${rule} error`).toSorted());
  const { forbidden } = createRequire(import.meta.url)(RULES);
  expect(new Set(broken.map(([, , rule]) => rule))).toEqual(new Set(forbidden.map(({ name }) => name)));
});
