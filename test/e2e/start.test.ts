// A command's start is mostly the loading of modules, so these tests guard which ones each command loads.
import { execFile } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BUNDLE } from "../support/sketchd.ts";
import { freePort, tempDir } from "@sketchd/test/support";

/** Runs the command as it is shipped. V8's coverage lists every script that it loaded. */
async function run(...args: string[]) {
  const folder = tempDir();
  const env = { ...process.env, NODE_V8_COVERAGE: folder };
  const output = await new Promise((resolve) =>
    execFile(process.execPath, [BUNDLE, ...args], { env }, (_error, stdout, stderr) =>
      resolve(stdout + stderr),
    ),
  );
  const urls = readdirSync(folder).flatMap((file) =>
    JSON.parse(readFileSync(join(folder, file), "utf8")).result.map(({ url }) => url),
  );
  const names = urls.map((url) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(url)?.[1]);
  const own = urls.filter((url) => url.includes("/cli/dist/"));
  return {
    output,
    libraries: [...new Set(names.filter(Boolean))],
    ownBytes: own.reduce((sum, url) => sum + readFileSync(new URL(url)).length, 0),
  };
}

function fileOf(name: string, text: string): string {
  const path = join(tempDir(), name);
  writeFileSync(path, text);
  return path;
}

test("--version loads only the parser of arguments", async () => {
  const { output, libraries, ownBytes } = await run("--version");
  expect([output, libraries]).toEqual([expect.stringMatching(/^\d+\.\d+\.\d+/), ["commander"]]);
  expect(ownBytes).toBeLessThan(10_000);
});

test("a client command loads no other library before it has its answer", async () => {
  const { output, libraries, ownBytes } = await run(
    "count",
    "a",
    "--url",
    `http://127.0.0.1:${await freePort()}`,
  );
  expect(output).toMatch(/^sketchd: cannot reach sketchd at .*ECONNREFUSED/);
  expect(libraries).toEqual(["commander"]);
  expect(ownBytes).toBeLessThan(100_000);
});

test.each([
  ["scan", "a.csv", "id\n7\n7\n", ["--key", "id"], /^1 distinct/],
  ["distinct", "a.txt", "7\n7\n", [], /^7\n$/],
])("%s loads no HTTP server or client, and no Kafka client", async (command, name, text, flags, answer) => {
  const { output, libraries } = await run(command, fileOf(name, text), ...flags);
  expect(output).toMatch(answer);
  expect(libraries).toContain("commander");
  expect(libraries.filter((library) => /fastify|undici|kafka|aws|snappy/.test(library))).toEqual([]);
});

test("the help lists every command, and each is loaded by its own name", async () => {
  const { output } = await run("--help");
  const listed = Array.from(output.split("Commands:")[1].matchAll(/^ {2}(\w+)/gm), ([, name]) => name);
  const main = readFileSync(new URL("../../services/cli/src/main.ts", import.meta.url), "utf8");
  const table = main.slice(main.indexOf("const MODULES"), main.indexOf("process.argv"));
  expect(listed).toEqual([...Array.from(table.matchAll(/"(\w+)"/g), ([, name]) => name), "help"]);
});

test.each([
  ["count", "its read or write token"],
  ["ingest", "its write token"],
  ["accept", "its write token"],
  ["delete", "its write token"],
])("the help of %s asks for %s", async (command, token) => {
  expect((await run(command, "--help")).output).toContain(token);
});
