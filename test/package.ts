// Installs sketchd outside the checkout, from `npm pack` and from the checkout's git URL, and checks that it serves and
// that TypeScript programs can use it.
// This needs the npm registry, so it is not part of `npm test`. The git install uses the last commit.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { realpathSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { apiAt, startSketchd, tempDir } from "./support/index.ts";
import { LIBRARY_CONFIG, libraryExamples } from "./support/library-examples.ts";

/** openapi-typescript needs TypeScript 5, so these are not among the checkout's dependencies. */
const TOOLS = ["openapi-typescript@7.13.0", "openapi-fetch@0.17.0", "typescript@5.9.3"];
const STRICT = ["--strict", "--module", "nodenext", "--target", "es2022"];

const MISTAKES = `
import { connect } from "sketchd";
import { Hll } from "sketchd/sketch";

const sketchd = connect({ url: "" });
// @ts-expect-error: the answers have their types.
const count: string = (await sketchd.count("visitors")).count;
// @ts-expect-error: so have the options.
await sketchd.count("visitors", { form: "-1h" });
// @ts-expect-error: the mergers' calls are not public.
new Hll().addHashes;
`;

const GENERATED = `
import createClient from "openapi-fetch";
import type { paths } from "./api.js";

const client = createClient<paths>({ baseUrl: "URL" });
const body = ["NL", "BE", "LU", null].map((country) => ({ user: \`from \${country}\`, country }));
await client.POST("/v1/sources/{source}/events", { params: { path: { source: "clicks" } }, body });
const query = { where: ["country=NL", "country=BE"], missing: ["country"], by: ["country"], partial: true };
const { data } = await client.GET("/v1/sketches/{name}/count", { params: { path: { name: "visitors" }, query } });
console.log(data?.count, data?.rows?.length);
`;

// npm passes its own settings, this checkout's prefix among them, to the scripts that it runs.
const env = { ...process.env, npm_config_local_prefix: undefined, npm_config_prefix: undefined };
const npm = (cwd: string, ...args: string[]) =>
  execFileSync("npm", [...args, "--loglevel=error"], { cwd, env, encoding: "utf8" });

function node(cwd: string, ...args: string[]): string {
  return execFileSync(process.execPath, args, { cwd, env: { ...env, FORCE_COLOR: "0" }, encoding: "utf8" });
}

function project(...specs: string[]): string {
  const folder = tempDir();
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  npm(folder, "install", "--no-audit", "--no-fund", ...specs);
  return folder;
}

async function withServer(folder: string, use: (url: string) => Promise<void>): Promise<void> {
  const program = [join(folder, "node_modules/.bin/sketchd")];
  const dataDir = join(folder, "data");
  const server = await startSketchd("serve", { config: LIBRARY_CONFIG, program, dataDir });
  await use(server.url);
  assert.equal(await server.stop(), 0);
  rmSync(folder, { recursive: true });
}

async function checkServer(url: string): Promise<void> {
  const api = apiAt(url);
  await api.post("clicks", Array(2).fill({ user: "a", country: "US" }));
  assert.equal((await api.count("visitors")).count, 1);
  assert.deepEqual((await api.contains("seen", ["a", "c"])).present, [true, false]);
  assert.match(await (await fetch(url)).text(), /<title>sketchd/);
}

/** Compiles and runs the examples of the docs. */
function checkLibrary(folder: string, url: string, tsc: string, ...flags: string[]): void {
  const examples = libraryExamples(url).map((example, n) => ({ ...example, name: `example${n}` }));
  const files = [...examples, { name: "mistakes", source: MISTAKES }].map(({ name, source }) => {
    writeFileSync(join(folder, `${name}.ts`), source);
    return `${name}.ts`;
  });
  const read = node(folder, tsc, ...STRICT, ...flags, "--listFiles", ...files).split("\n");
  const installed = read.filter((file) => file.startsWith(`${realpathSync(folder)}/node_modules/`));
  assert.deepEqual(
    new Set(installed.map((file) => /node_modules\/([^/]+)/.exec(file)![1])),
    new Set(["sketchd"]),
  );
  for (const { name, output } of examples) assert.equal(node(folder, `${name}.js`), output);
}

async function checkGeneratedClient(folder: string, url: string, tsc: string): Promise<void> {
  writeFileSync(join(folder, "openapi.json"), await (await fetch(`${url}/openapi.json`)).text());
  node(folder, "node_modules/.bin/openapi-typescript", "openapi.json", "--output", "api.d.ts");
  writeFileSync(join(folder, "main.ts"), GENERATED.replace("URL", url));
  node(folder, tsc, ...STRICT, "main.ts");
  assert.equal(node(folder, "main.js"), "3 3\n");
}

const tools = project(...TOOLS);
const TSC = "node_modules/typescript/bin/tsc";

const packed = project(join(tools, npm(".", "pack", "--pack-destination", tools).trim().split("\n").at(-1)!));
await withServer(packed, async (url) => {
  await checkServer(url);
  // As in a browser's project, with the DOM's types and not Node's.
  checkLibrary(packed, url, resolve(TSC));
  await checkGeneratedClient(tools, url, join(tools, TSC));
});
console.log("installed from npm pack: ok");

const cloned = project(`git+${pathToFileURL(process.cwd()).href}`);
await withServer(cloned, async (url) => {
  await checkServer(url);
  // With TypeScript 5, and with Node's types and not the DOM's.
  const types = ["--lib", "es2022", "--types", "node", "--typeRoots", resolve("node_modules/@types")];
  checkLibrary(cloned, url, join(tools, TSC), ...types);
});
console.log("installed from a git URL: ok");
rmSync(tools, { recursive: true });
