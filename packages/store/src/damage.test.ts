import { cpSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "@node-rs/crc32";
import { pb } from "@sketchd/proto";
import { flipBit, flipBitOf, tempDir, until } from "@sketchd/test/support";
import { ClassicLevel } from "classic-level";
import fc from "fast-check";
import { openDisk, openMirrorDisk } from "./index.ts";
import { verifiedValue, withChecksum } from "./row-checksum.ts";

const KEYS = Array.from({ length: 120 }, (_, at) => `key${String(at).padStart(3, "0")}`);
const fileIn = (directory, name = "") => join(directory, "leveldb", name);
const filesOf = (directory) => readdirSync(fileIn(directory)).filter((name) => !/^LO(G|CK)/.test(name));
const lastFile = (directory, end) => filesOf(directory).findLast((name) => name.endsWith(end));
const bytesOf = (directory) =>
  filesOf(directory).map((name) => [name, readFileSync(fileIn(directory, name)).toString("base64")]);
const levelIn = (directory) =>
  new ClassicLevel(fileIn(directory), { valueEncoding: "view", compression: false });

function copyOf(directory) {
  const copy = tempDir();
  cpSync(directory, copy, { recursive: true });
  return copy;
}

/** What ranges find, and what lookups find. */
async function contentsOf(disk) {
  const store = disk.store("rows");
  const scanned = {};
  for await (const page of store.range("a", "z")) {
    for (const [key, value] of page) scanned[key] = Buffer.from(value).toString();
  }
  const found = await store.get(KEYS);
  return { scanned, found: found.map((value) => value && Buffer.from(value).toString()) };
}

// Two tables and a journal of two blocks, each of which overwrites and deletes rows of those before it.
let original, expected;
beforeAll(async () => {
  original = tempDir();
  for (let round = 1; round <= 3; round++) {
    const disk = await openDisk(original);
    const keys = KEYS.filter((_, at) => at % round === 0);
    for (let at = 0; at < keys.length; at += 10) {
      const valueOf = (key) => Buffer.from(`${key} of round ${round}`.padEnd(round === 3 ? 1200 : 60));
      const changes = keys
        .slice(at, at + 10)
        .map((key, at) => [key, at === round ? undefined : valueOf(key)]);
      await disk.store("rows").write(changes);
    }
    expected = await contentsOf(disk);
    await disk.close();
  }
});

/** Expects the right contents, or a refusal that names the file and changes nothing. */
async function outcomeOf(directory, name) {
  const before = bytesOf(directory);
  const opened = await openDisk(directory).catch((error) => error);
  if (!(opened instanceof Error)) {
    expect(await contentsOf(opened).finally(() => opened.close())).toEqual(expected);
    return "right";
  }
  expect(opened).toMatchObject({ code: "unreadable", message: expect.stringContaining(name) });
  expect(opened.message).toMatch(
    /^the data directory \S+ is damaged: .*; restore the directory from a backup.*$/,
  );
  expect(bytesOf(directory)).toEqual(before);
  return "refused";
}

describe("a closed directory gives right contents or a refusal", () => {
  /** Corrupts a copy of each file in each of the ways that `corruptionsOf` gives for its size. */
  async function sweep(corruptionsOf) {
    const refused = new Set();
    let directory = copyOf(original);
    for (const name of filesOf(original)) {
      const bytes = readFileSync(fileIn(original, name));
      for (const corrupt of corruptionsOf(bytes.length)) {
        corrupt(fileIn(directory, name));
        if ((await outcomeOf(directory, name)) === "right") directory = copyOf(original);
        else refused.add(name);
        writeFileSync(fileIn(directory, name), bytes);
      }
    }
    expect([...refused]).toEqual(filesOf(original).filter((name) => name !== "ACKNOWLEDGED"));
  }
  const sample = (min, max, numRuns) => fc.sample(fc.noBias(fc.integer({ min, max })), { seed: 12, numRuns });

  test("after any bit flips", () =>
    sweep((size) => {
      const bits = size * 8;
      // A file's first and last bytes hold its headers, filter, indexes and footer.
      const chosen = [
        ...sample(0, bits - 1, 30),
        ...sample(0, 7 * 8, 10),
        ...sample(Math.max(0, bits - 300 * 8), bits - 1, 30),
      ];
      return chosen.map((bit) => (file) => flipBit(file, bit));
    }));

  test("after any file is cut short, or removed", () =>
    sweep((size) => [
      rmSync,
      ...[0, size - 1, ...sample(0, size - 1, 10)].map((length) => (file) => truncateSync(file, length)),
    ]));
});

describe("a journal", () => {
  /** Writes once more, and gives the directory as it was before and after, while it was open. */
  async function aroundAWrite(value = Buffer.alloc(100_000, 1)) {
    const directory = copyOf(original);
    const disk = await openDisk(directory);
    await disk.store("other").write([["first", Buffer.of(1)]]);
    const before = copyOf(directory);
    await disk.store("other").write([["second", value]]);
    const after = copyOf(directory);
    await disk.close();
    const name = lastFile(after, ".log");
    return { before, after, name, start: statSync(fileIn(before, name)).size };
  }

  test("that has lost exactly its last write is refused", async () => {
    const { after, name, start } = await aroundAWrite();
    truncateSync(fileIn(after, name), start);
    expect(await outcomeOf(after, name)).toBe("refused");
  });

  test.each([
    ["is whole", (bytes) => bytes],
    ["is cut short", (bytes) => bytes.subarray(0, 50_000)],
    ["lacks its first page", (bytes, start) => bytes.fill(0, start, 4096)],
    ["lacks a page in the middle", (bytes) => bytes.fill(0, 40_960, 45_056)],
  ])("opens after a crash within a write that %s", async (_how, tear) => {
    const { before, after, name, start } = await aroundAWrite();
    writeFileSync(fileIn(before, name), tear(readFileSync(fileIn(after, name)), start));
    expect(await outcomeOf(before, name)).toBe("right");
  });

  test("with a hole is refused, also where nothing says what was acknowledged", async () => {
    const directory = copyOf(original);
    const name = lastFile(directory, ".log");
    rmSync(fileIn(directory, "ACKNOWLEDGED"));
    flipBit(fileIn(directory, name), 800);
    expect(await outcomeOf(directory, name)).toBe("refused");
  });

  test("that is full is followed into the next, and both must be whole until the first is in a table", async () => {
    const directory = copyOf(original);
    const disk = await openDisk(directory);
    const store = disk.store("other");
    await store.write([["small", Buffer.of(1)]]);
    const first = lastFile(directory, ".log");
    const { size } = statSync(fileIn(directory, first));
    await store.write([["large", Buffer.alloc(17e6)]]);
    const crashed = copyOf(directory);
    await store.write([["next", Buffer.of(1)]]);
    await disk.close();
    const second = lastFile(directory, ".log");
    for (const name of [second, "ACKNOWLEDGED"]) cpSync(fileIn(directory, name), fileIn(crashed, name));

    for (const [name, length] of [
      [first, size],
      [first, 0],
      [second, 0],
    ]) {
      const cut = copyOf(crashed);
      truncateSync(fileIn(cut, name), length);
      await expect(openDisk(cut)).rejects.toThrow(name);
    }
    const reopened = await openDisk(crashed);
    expect(await reopened.store("other").get(["next"])).toEqual([Buffer.of(1)]);
    await reopened.close();
  });
});

describe("damage while the directory is open", () => {
  async function expectMarkedDamaged(disk, directory, finding) {
    const store = disk.store("rows");
    for (const call of [
      () => store.get(["a"]),
      () => contentsOf(disk),
      () => store.write([["a", undefined]]),
    ]) {
      await expect(call()).rejects.toBe(disk.failed.reason);
    }
    expect(disk.failed.reason.message).toContain(finding);
    await disk.close();
    // A compaction may leave no trace of the damage either.
    for (const name of filesOf(original).filter((name) => name.endsWith(".ldb"))) {
      cpSync(fileIn(original, name), fileIn(directory, name));
    }
    await expect(openDisk(directory)).rejects.toThrow(finding);
  }

  test.each([
    ["a lookup", (disk) => disk.store("rows").get(["key005"])],
    ["a range", contentsOf],
  ])("is found by %s of the row", async (_what, read) => {
    const directory = copyOf(original);
    const disk = await openDisk(directory);
    const name = flipBitOf(directory, "key005 of round 1");
    await expect(read(disk)).rejects.toThrow(name);
    await expectMarkedDamaged(disk, directory, name);
  });

  test("is found by the scrub, also where it hides a row", async () => {
    const directory = copyOf(original);
    const disk = await openDisk(directory);
    const name = flipBitOf(directory, "rows\0key0");
    await until(() => disk.failed.aborted, "the scrub");
    await expectMarkedDamaged(disk, directory, name);
  });

  test("is found in a row whose block has a sound checksum", async () => {
    const directory = copyOf(original);
    const level = levelIn(directory);
    await level.put("rows\0key001", await level.get("rows\0key005"));
    await level.close();
    const disk = await openDisk(directory);
    await expect(disk.store("rows").get(["key001"])).rejects.toThrow("a row fails its checksum");
    await expectMarkedDamaged(disk, directory, "a row fails its checksum");
  });

  test("fails the write that goes to a journal that is gone", async () => {
    const directory = copyOf(original);
    const disk = await openDisk(directory);
    const name = lastFile(directory, ".log");
    await disk.store("rows").write([["a", undefined]]);
    rmSync(fileIn(directory, name));
    await expect(disk.store("rows").write([["a", undefined]])).rejects.toThrow(`${name} is missing`);
    await disk.close();
  });
});

test("damaged mirrors are set aside, one copy at most, but not from under another process", async () => {
  const directory = copyOf(original);
  const warnings = [];
  const log = { warn: (_fields, message) => warnings.push(message) };
  for (const text of ["first", "second"]) {
    writeFileSync(fileIn(directory, "CURRENT"), text);
    const disk = await openMirrorDisk(directory, log);
    expect((await contentsOf(disk)).scanned).toEqual({});
    writeFileSync(fileIn(directory, "CURRENT"), "in use");
    await expect(openMirrorDisk(directory, log)).rejects.toThrow("in use by another process");
    await disk.close();
    expect(readdirSync(directory)).toEqual(["leveldb", "leveldb.damaged"]);
    expect(readFileSync(join(directory, "leveldb.damaged", "CURRENT"), "utf8")).toBe(text);
  }
  expect(warnings).toEqual(Array(2).fill(expect.stringMatching(/CURRENT.*rebuilding it from Kafka/)));
});

test("a row's checksum is the CRC-32 of its key and value", () => {
  const key = fc.oneof(fc.string(), fc.string({ unit: fc.constantFrom("a", "é", "😀", "\ud800") }));
  const property = fc.property(key, fc.uint8Array({ maxLength: 200, size: "max" }), (key, value) => {
    const row = Buffer.from(withChecksum(key, value));
    expect(row.readUInt32LE(value.length)).toBe(crc32(Buffer.concat([Buffer.from(key), value])));
    expect(verifiedValue(Buffer.from(key).toString(), row)).toEqual(Buffer.from(value));
    expect(verifiedValue(`${key}x`, row)).toBeUndefined();
  });
  fc.assert(property, { seed: 1 });
});

test("a directory of format 1 opens whole, wherever a crash interrupts its migration", async () => {
  const directory = tempDir();
  // The stores' names sort before and after the directory's own keys.
  const stores = ["deltas", "table/0"];
  const rows = Array.from({ length: 5000 }, (_, at) => [`é${1e4 + at}`, "v".repeat(at % 9)]);
  const level = levelIn(directory);
  await level.put("format", pb.DiskFormat.encode({ version: 1 }).finish());
  await level.batch(
    stores.flatMap((name) =>
      rows.map(([key, value]) => ({ type: "put", key: `${name}\0${key}`, value: Buffer.from(value) })),
    ),
  );
  await level.close();
  const migrated = copyOf(directory);
  await (await openDisk(migrated)).close();

  // The journal holds the whole migration, so each prefix of it is what some crash would have left.
  const journal = lastFile(migrated, ".log");
  const { size } = statSync(fileIn(migrated, journal));
  for (const length of [0, 100, size * 0.5, size * 0.9, size - 1, size]) {
    const crashed = copyOf(migrated);
    truncateSync(fileIn(crashed, journal), Math.floor(length));
    const disk = await openDisk(crashed);
    for (const name of stores) {
      const found = [];
      for await (const page of disk.store(name).range("a", "ÿ")) found.push(...page);
      expect(found.map(([key, value]) => `${key} ${Buffer.from(value)}`).join()).toBe(
        rows.map((row) => row.join(" ")).join(),
      );
    }
    await disk.close();
  }
});
