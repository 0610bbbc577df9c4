import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { hashStream } from "../../packages/sketch/src/testing/random.ts";
import { tempDir } from "../support/index.ts";
import { BUNDLE } from "../support/sketchd.ts";

const distinct = (args: string[], input = "") =>
  spawnSync(process.execPath, [BUNDLE, "distinct", ...args], { input, encoding: "utf8", maxBuffer: 2 ** 24 });

function fileOf(content: string | Buffer): string {
  const file = join(tempDir(), "numbers");
  writeFileSync(file, content);
  return file;
}

test("files, gzipped ones and standard input come out as one sorted set", () => {
  const random = [...hashStream(1)(50_000)];
  const edges = [0, 9, 10, 31, 32, 999_999_999, 1e9, 2 ** 31 - 1, 2 ** 31, 2 ** 32 - 1];
  const files = [
    fileOf(random.join("\n")),
    fileOf(gzipSync([...edges, ...random.slice(0, 99)].join("\r\n"))),
    fileOf(""),
  ];
  const { stdout, stderr, status } = distinct([...files, "-"], "7\n7\n");
  expect([status, stderr]).toEqual([0, ""]);
  expect(stdout).toBe(`${[...new Set([...random, ...edges, 7])].sort((a, b) => a - b).join("\n")}\n`);
});

test.each([
  ["a bad line", () => fileOf("1\n2\nthree\n"), /numbers, line 3: "three" is not a whole number/],
  [
    "a gzipped file that is cut short",
    () => fileOf(gzipSync("1\n".repeat(999)).subarray(0, -9)),
    /cannot read .*end of file/,
  ],
  ["a missing file", () => join(tempDir(), "none"), /cannot read .*ENOENT/],
])("%s is one line, and nothing is printed", (_name, file, problem) => {
  const { stdout, stderr, status } = distinct([file()]);
  expect([status, stdout, stderr.trimEnd().split("\n")]).toEqual([1, "", [expect.stringMatching(problem)]]);
});
