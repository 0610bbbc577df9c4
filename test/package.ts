// Installs sketchd outside the checkout, from `npm pack` and from the checkout's git URL, and checks that it serves.
// This needs the npm registry, so it is not part of `npm test`. The git install uses the last commit.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { apiAt, startSketchd, tempDir } from "./support/index.ts";

const config = {
  sources: { clicks: {} },
  sketches: {
    visitors: { source: "clicks", type: "hll", key: "user" },
    seen: { source: "clicks", type: "bloom", key: "user" },
  },
};

// npm passes its own settings, this checkout's prefix among them, to the scripts that it runs.
const env = { ...process.env, npm_config_local_prefix: undefined, npm_config_prefix: undefined };
const npm = (cwd: string, ...args: string[]) =>
  execFileSync("npm", [...args, "--loglevel=error"], { cwd, env, encoding: "utf8" });

async function check(route: string, specIn: (folder: string) => string): Promise<void> {
  const folder = tempDir();
  writeFileSync(join(folder, "package.json"), "{}");
  npm(folder, "install", "--no-audit", "--no-fund", specIn(folder));
  const program = [join(folder, "node_modules/.bin/sketchd")];
  const server = await startSketchd("serve", { config, program, dataDir: join(folder, "data") });
  const api = apiAt(server.url);
  await api.post("clicks", [{ user: "a" }, { user: "b" }, { user: "a" }]);
  assert.equal((await api.count("visitors")).count, 2);
  assert.deepEqual((await api.contains("seen", ["a", "c"])).present, [true, false]);
  assert.match(await (await fetch(server.url)).text(), /<title>sketchd/);
  assert.equal(await server.stop(), 0);
  rmSync(folder, { recursive: true });
  console.log(`installed from ${route}: ok`);
}

await check("npm pack", (folder) =>
  join(folder, npm(".", "pack", "--pack-destination", folder).trim().split("\n").at(-1)!),
);
await check("a git URL", () => `git+${pathToFileURL(process.cwd()).href}`);
