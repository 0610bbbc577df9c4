// Builds the console as one HTML document, so that an upgrade can't pair a page with another release's script. Writes
// it as a module, so that it becomes part of the CLI's bundle.
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const PAGE = "src/console/page";
const LIBRARIES = ["preact", "temporal-polyfill", "uplot"];

async function bundle(entry) {
  const { outputFiles } = await build({
    entryPoints: [`${PAGE}/${entry}`],
    bundle: true,
    minify: true,
    format: "esm",
    target: ["chrome123", "firefox120", "safari17.5"],
    write: false,
    logLevel: "warning",
  });
  return outputFiles[0].text;
}

const licenceOf = (name) => `/* ${name}\n${readFileSync(`../../node_modules/${name}/LICENSE`, "utf8")}*/\n`;
const hashOf = (text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;

// A browser drops carriage returns before it hashes.
const script = LIBRARIES.map(licenceOf).join("").replaceAll("\r", "") + (await bundle("main.tsx"));
const style = await bundle("styles/index.css");
const html = readFileSync(`${PAGE}/index.html`, "utf8").replace(
  "</head>",
  () => `<style>${style}</style><script type="module">${script}</script></head>`,
);

mkdirSync("generated", { recursive: true });
writeFileSync(
  "generated/console.ts",
  Object.entries({ HTML: html, SCRIPT_HASH: hashOf(script), STYLE_HASH: hashOf(style) })
    .map(([name, text]) => `export const ${name}: string = ${JSON.stringify(text)};\n`)
    .join(""),
);
