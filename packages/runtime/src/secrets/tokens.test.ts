import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseConfig } from "../config/load.ts";
import { watchSecrets } from "./watch.ts";

const scratch = mkdtempSync(join(tmpdir(), "sketchd-tokens-"));
afterAll(() => rmSync(scratch, { recursive: true }));

const kafka = { brokers: ["localhost:1"] };
const FILES = {
  readToken: { file: "read" },
  writeToken: { file: "write" },
  clusterToken: { file: "cluster" },
};
const TEXTS = { read: "SECRET-read", write: "SECRET-write\n", cluster: "SECRET-cluster" };

/** Nothing polls, so the files are read again only by `change`. */
function open(texts = TEXTS, { auth = FILES, roles = ["query"], ...more } = {}) {
  const folder = mkdtempSync(join(scratch, "case-"));
  function write(files) {
    for (const [name, text] of Object.entries(files))
      if (text === undefined) rmSync(join(folder, name), { force: true });
      else writeFileSync(join(folder, name), text);
  }
  write(texts);
  const warnings = [];
  const log = { info() {}, warn: (fields, message) => warnings.push(`${message} ${JSON.stringify(fields)}`) };
  const config = parseConfig(JSON.stringify({ kafka, auth, ...more }), join(folder, "s.yaml"), {});
  const { tokens } = watchSecrets(config, roles, log, AbortSignal.abort());
  return {
    tokens,
    warnings,
    rights: (...names) => names.map((name) => tokens.grantOf(`SECRET-${name}`)?.right),
    change: (files) => (write(files), tokens.reload(log)),
  };
}

test("a list mixes tokens and files, and the first cluster token is sent", () => {
  const auth = {
    readToken: ["SECRET-a", { file: "read" }, 123],
    clusterToken: [{ file: "cluster" }, "SECRET-z"],
  };
  const texts = { read: "\uFEFFSECRET-b\r\n\r\n  SECRET-c \r\n", cluster: "SECRET-y\nSECRET-x" };
  const { tokens, rights } = open(texts, { auth });
  expect(rights("a", "b", "c", "d")).toEqual(["read", "read", "read", undefined]);
  expect(rights("x", "y", "z")).toEqual(["cluster", "cluster", "cluster"]);
  expect([tokens.grantOf("123").right, tokens.grantOf(""), tokens.clusterToken]).toEqual([
    "read",
    undefined,
    "SECRET-y",
  ]);
});

test("a shorter token that can't be guessed replaces a longer one, even with no line break", async () => {
  const { rights, change } = open({ ...TEXTS, read: "SECRET-leaked-and-much-longer" });
  await change({ read: "SECRET-leaked-and" });
  expect(rights("leaked-and-much-longer", "leaked-and")).toEqual(["read", undefined]);
  await change({ read: "SECRET-replacement" });
  expect(rights("leaked-and-much-longer", "replacement")).toEqual([undefined, "read"]);
});

test.concurrent.each([
  ["is missing", undefined, "cannot be read: ENOENT"],
  ["is empty", "", "has no token"],
  ["is blank", " \n\n", "has no token"],
  ["stops inside the old token", "SECRET-wr", "half written"],
  ["stops inside a new token", "SECRET-write\nSECRET-wr", "half written"],
  ["is padded with zeros", "SECRET-wr\0\0\0\0", "bad line 1"],
  ["has a sentence", "SECRET-wr\nSECRET and more\n", "bad line 2"],
  ["is huge", "SECRET-wr\n".repeat(101), "more than 100 tokens"],
])("a file that %s keeps its last good tokens, and says why once", async (_, text, reason) => {
  const { rights, change, warnings } = open();
  await change({ write: text, read: "SECRET-other" });
  await change({});
  expect(rights("write", "wr", "read", "other")).toEqual(["write", undefined, undefined, "read"]);
  expect(warnings).toEqual([expect.stringMatching(`auth.writeToken.*${reason}`)]);
  expect(warnings[0]).not.toContain("SECRET");
  await change({ write: "SECRET-wr\n" });
  expect(rights("write", "wr")).toEqual([undefined, "write"]);
});

test.concurrent("a grant lasts for as long as its token stays in its setting", async () => {
  const { tokens, change } = open({ ...TEXTS, write: "SECRET-a\nSECRET-b\nSECRET-c\n" });
  const grants = ["a", "b", "c"].map((name) => tokens.grantOf(`SECRET-${name}`));
  await change({ write: "SECRET-a\n", read: "SECRET-b\n" });
  expect(grants.map(({ right }) => right)).toEqual(["write", undefined, undefined]);
  expect(tokens.grantOf("SECRET-b").right).toBe("read");
});

test.concurrent("a token gains nothing by turning up in a second setting", async () => {
  const { tokens, rights, change, warnings } = open();
  await change({ write: "SECRET-read\n", cluster: "SECRET-read\nSECRET-next\n" });
  expect(rights("read", "write", "next")).toEqual(["read", undefined, "cluster"]);
  expect(tokens.clusterToken).toBe("SECRET-next");
  expect(warnings.join()).toContain("several settings");
  expect(warnings.join()).not.toContain("SECRET");
});

test.concurrent("a role may lack the files that it doesn't need, and takes one that appears", async () => {
  expect(open({ cluster: "SECRET-c" }, { roles: ["merger"] }).rights("c")).toEqual(["cluster"]);
  expect(open({}, { roles: ["dedupe"], auth: {} }).rights("read")).toEqual([undefined]);
  expect(open(TEXTS, { auth: { readToken: "SECRET-a" }, kafka: undefined }).rights("a")).toEqual(["read"]);
  const { rights, change, warnings } = open({}, { roles: ["worker"] });
  await change({ read: "SECRET-read" });
  expect([rights("read", "write"), warnings]).toEqual([["read", undefined], []]);
});

test.each([
  [{}, { auth: {} }, "auth needs readToken, writeToken or both"],
  [{}, { auth: { readToken: "SECRET" } }, "auth needs clusterToken"],
  [{}, { auth: { readToken: "SECRET" }, roles: ["merger"] }, "auth needs clusterToken"],
  [{ cluster: undefined }, { roles: ["merger"] }, "the file of auth.clusterToken cannot be read: ENOENT"],
  [{}, { auth: { ...FILES, readToken: ["r", { file: "SECRET" }] } }, "auth.readToken.1 cannot be read"],
  [{ read: "" }, { roles: ["worker"] }, "the file of auth.readToken has no token"],
  [{ write: TEXTS.read }, {}, "auth has one token twice"],
  [{}, { auth: { readToken: ["a", "SECRET"], writeToken: ["SECRET"] } }, "auth has one token twice"],
  [{}, { auth: { readToken: [] } }, "auth.readToken must be"],
  [{}, { auth: { readToken: null } }, "auth.readToken must be"],
  [{}, { auth: { readToken: ["a", "SECRET SECRET"] } }, "auth.readToken must be"],
  [{}, { auth: { readToken: { file: "read", SECRET: null } } }, "or { file: PATH }, or a list"],
])("start %# is refused, and the error reveals no token", (texts, options, problem) => {
  const start = () => open({ ...TEXTS, ...texts }, options);
  expect(start).toThrow(problem);
  expect(start).not.toThrow("SECRET");
});
