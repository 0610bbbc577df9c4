// Builds what the root package exports: `sketchd` and `sketchd/sketch`, as JavaScript that imports no package, with
// declarations that need no other package's.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import pbjs from "protobufjs-cli/pbjs.js";
import { answerTypes } from "./answer-types.js";

// An `import` would first parse all of TypeScript for its exports.
const ts = createRequire(import.meta.url)("typescript");

const CLIENT = "../client/src";
const DECLARED = [
  ...["index", "client", "errors", "options"].map((name) => `${CLIENT}/${name}.ts`),
  "src/sketch.ts",
];

function bundle(entry, name, options) {
  const common = { bundle: true, format: "esm", target: "es2022", logLevel: "warning" };
  return build({ entryPoints: [entry], outfile: `dist/${name}.js`, ...common, ...options });
}

function declarationsOf(fileName) {
  const { outputText, diagnostics } = ts.transpileDeclaration(readFileSync(fileName, "utf8"), {
    fileName,
    reportDiagnostics: true,
  });
  for (const { messageText } of diagnostics)
    throw new Error(`${fileName}: ${ts.flattenDiagnosticMessageText(messageText, "\n")}`);
  return outputText.replace(/(from "\.\/\w+)\.ts"/g, '$1.js"');
}

/** The generated messages are one object, from which a bundler can't shake the servers' own. */
const onlySketchMessages = {
  name: "only-sketch-messages",
  setup(plugin) {
    const { build: script } = JSON.parse(readFileSync("../../proto/package.json", "utf8")).scripts;
    const flags = /pbjs (.*) -o /
      .exec(script)[1]
      .split(" ")
      .filter((flag) => flag !== "--dts");
    plugin.onLoad({ filter: /generated.messages\.js$/ }, async () => ({
      contents: await promisify(pbjs.main)([
        ...flags,
        "--no-comments",
        "--no-beautify",
        "../../proto/sketch.proto",
      ]),
    }));
  },
};

// protobufjs is bundled because sketchd changes one of its process-wide settings, which a user's copy must keep.
const licence = `/* protobufjs\n${readFileSync("../../node_modules/protobufjs/LICENSE", "utf8")}*/`;

rmSync("dist", { recursive: true, force: true });
const [answers] = await Promise.all([
  answerTypes(),
  bundle(`${CLIENT}/index.ts`, "node", { platform: "node" }),
  bundle(`${CLIENT}/index.ts`, "index", { platform: "browser" }),
  bundle("src/sketch.ts", "sketch", {
    platform: "node",
    banner: { js: licence },
    plugins: [onlySketchMessages],
  }),
]);
writeFileSync("dist/answers.d.ts", answers);
for (const file of DECLARED) writeFileSync(`dist/${basename(file, ".ts")}.d.ts`, declarationsOf(file));
