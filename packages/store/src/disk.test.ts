import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { FORMAT_VERSION, positionAt } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { tempDir } from "@sketchd/test/support";
import { ClassicLevel } from "classic-level";
import fc from "fast-check";
import { openDisk, openLocalLog, type Disk } from "./index.ts";

const bytes = (text) => Buffer.from(text);
const LAST_KEY = "\u{10ffff}";

async function rowsOf(store, from = "", to = LAST_KEY) {
  const rows = [];
  for await (const page of store.range(from, to)) rows.push(...page);
  return rows.map(([key, value]) => [key, Buffer.from(value).toString()]);
}

describe("a store", () => {
  let disk: Disk;
  beforeEach(async () => (disk = await openDisk(tempDir())));
  afterEach(() => disk.close());

  test("acts as a map sorted by UTF-8, whatever its neighbours hold", async () => {
    const names = ["mirror/1", "mirror/10", "mirror", "format"];
    const key = fc.string({ unit: fc.constantFrom("\0", "0", "/", "a", "é", "\uffff", "😀"), maxLength: 2 });
    const changes = fc.array(fc.tuple(key, fc.option(fc.string(), { nil: undefined })));
    const step = fc.tuple(fc.constantFrom(...names), fc.option(changes));
    const models = new Map(names.map((name) => [name, new Map()]));
    const order = (a, b) => Buffer.compare(bytes(a), bytes(b));

    for (const [[name, change], from, to] of fc.sample(fc.tuple(step, key, key), { seed: 1, numRuns: 200 })) {
      const [store, model] = [disk.store(name), models.get(name)];
      if (change) {
        await store.write(change.map(([key, value]) => [key, value === undefined ? value : bytes(value)]));
        for (const [key, value] of change) model.set(key, value);
      } else {
        await store.clear();
        model.clear();
      }
      const rows = [...model].filter(([, value]) => value !== undefined).sort(([a], [b]) => order(a, b));
      expect(await rowsOf(store)).toEqual(rows);
      expect(await rowsOf(store, from, to)).toEqual(
        rows.filter(([key]) => order(from, key) <= 0 && order(key, to) < 0),
      );
      const found = await store.get([from, to]);
      expect(found.map((value) => value && Buffer.from(value).toString())).toEqual([
        model.get(from),
        model.get(to),
      ]);
    }
  });

  test("goes on after a write too large to keep its batch for", async () => {
    const store = disk.store("rows");
    await store.write([["large", Buffer.alloc(40e6)]]);
    await store.write([["small", bytes("a")]]);
    expect((await store.get(["large", "small"])).map((value) => value.length)).toEqual([40e6, 1]);
  });

  test("bounds a page by bytes and by rows, and clears many pages", async () => {
    const store = disk.store("rows");
    await store.write(Array.from({ length: 20 }, (_, at) => [`large${at}`, Buffer.alloc(500_000)]));
    await store.write(Array.from({ length: 10_000 }, (_, at) => [`small${at}`, bytes("x")]));
    let count = 0;
    for await (const page of store.range("a", "z")) {
      count += page.length;
      expect(page.length).toBeLessThan(5000);
      expect(page.reduce((sum, [, value]) => sum + value.length, 0)).toBeLessThan(2_000_000);
    }
    expect(count).toBe(10_020);
    await store.clear();
    expect(await rowsOf(store)).toEqual([]);
  });

  test("finishes its writes before closing, and is unavailable after", async () => {
    const store = disk.store("rows");
    await Promise.all([store.write([["a", bytes("1")]]), store.write([["b", bytes("2")]]), disk.close()]);
    for (const call of [() => store.get(["a"]), () => rowsOf(store), () => store.write([["a", undefined]])]) {
      await expect(call()).rejects.toMatchObject({
        code: "unavailable",
        message: expect.stringMatching(/not open/),
      });
    }
    expect(disk.failed.aborted).toBe(false);
  });
});

describe("a data directory", () => {
  /** Runs testing/appender.ts, after the shell commands in `setup`. */
  function startAppender(directory, setup = "") {
    const script = fileURLToPath(new URL("testing/appender.ts", import.meta.url));
    const command = [process.execPath, "--import", "tsx", script, directory];
    const child = spawn("sh", ["-c", `${setup}\nexec "$@"`, "sh", ...command], {
      stdio: ["ignore", "pipe", "inherit"],
    });
    return { child, closed: once(child, "close"), lines: createInterface({ input: child.stdout }) };
  }

  async function endOfLog(directory) {
    const disk = await openDisk(directory);
    const log = await openLocalLog(disk.store("log"));
    const [end] = await log.ends([0]);
    for await (const { next } of log.read(positionAt(0, 0), new AbortController().signal))
      if (next.offset === end) break;
    await disk.close();
    return end;
  }

  test("is refused to a second process, and keeps what the first acknowledged before kill -9", async () => {
    const directory = tempDir();
    const { child, closed, lines } = startAppender(directory);
    let acknowledged = 0;
    lines.on("line", (line) => (acknowledged = Number(line)));
    try {
      while (acknowledged < 20) await once(lines, "line");
      await expect(openDisk(directory)).rejects.toMatchObject({
        code: "bad_config",
        message: `the data directory ${directory} is in use by another process; give each its own --data-dir`,
      });
    } finally {
      child.kill("SIGKILL");
      await closed;
    }
    expect(await endOfLog(directory)).toBeGreaterThanOrEqual(acknowledged);
  });

  test("takes no write after one has failed, and loses none from before", async () => {
    const directory = tempDir();
    // A limit on file size stands in for a full disk.
    const { closed, lines } = startAppender(directory, "ulimit -f 2000");
    const said = [];
    lines.on("line", (line) => said.push(line));
    await closed;
    const [acknowledged, failure, retry] = said.slice(-3);
    expect(failure).toMatch(
      /^unavailable: can't write to the data directory .*File too large.*run the command again$/,
    );
    expect(retry).toBe("the same error again");
    expect(await endOfLog(directory)).toBe(Number(acknowledged));
  });

  test("is refused where no folder can be made", async () => {
    const file = join(tempDir(), "file");
    writeFileSync(file, "");
    await expect(openDisk(file)).rejects.toMatchObject({
      code: "bad_config",
      message: expect.stringMatching(/^can't use the data directory .*ENOTDIR.*$/),
    });
  });

  test("is refused when damaged", async () => {
    const directory = tempDir();
    mkdirSync(join(directory, "leveldb"));
    writeFileSync(join(directory, "leveldb", "CURRENT"), "torn");
    await expect(openDisk(directory)).rejects.toMatchObject({ code: "unreadable" });
  });

  test("records its format, and is refused when that is newer", async () => {
    const directory = tempDir();
    await (await openDisk(directory)).close();
    const level = new ClassicLevel(join(directory, "leveldb"), { valueEncoding: "view" });
    expect(pb.DiskFormat.decode(await level.get("format")).version).toBe(FORMAT_VERSION);
    await level.put("format", pb.DiskFormat.encode({ version: FORMAT_VERSION + 1 }).finish());
    await level.close();
    // Twice, since a refusal must let go of the lock.
    for (let tries = 0; tries < 2; tries++) {
      await expect(openDisk(directory)).rejects.toMatchObject({
        code: "unreadable",
        message: expect.stringMatching(/upgrade sketchd$/),
      });
    }
  });
});
