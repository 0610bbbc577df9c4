import { positionAt } from "@sketchd/core";
import type { Change, Store, Table } from "@sketchd/core";
import { readMirrorPosition } from "@sketchd/kafka";
import { openDisk } from "@sketchd/store";
import { jest } from "@jest/globals";
import kafkajs from "kafkajs";
import { connectTopics, describeWith, sharedKafka, tempDir, until } from "../support/index.ts";
import { cleanUps, connect, member } from "./fixtures.ts";

const DAY_MS = 24 * 3_600_000;

const changes = (rows: Record<string, string | null>): Change[] =>
  Object.entries(rows).map(([key, value]) => [key, value === null ? undefined : Buffer.from(value)]);

async function contents(table: Table) {
  const rows: Record<string, string> = {};
  for await (const page of table.range("", "~")) {
    for (const [key, value] of page) rows[key] = Buffer.from(value).toString();
  }
  return { rows, offset: table.position.offset };
}

/** The same store, with some methods replaced. */
const altered = (store: Store, methods: Partial<Store>): Store => ({
  get: (keys) => store.get(keys),
  range: (from, to) => store.range(from, to),
  write: (rows) => store.write(rows),
  clear: () => store.clear(),
  ...methods,
});

describeWith(["kafka"], "a table on Kafka", () => {
  const atEnd = cleanUps();
  afterEach(() => jest.restoreAllMocks());

  async function shard() {
    const kafka = await connect();
    const disk = await openDisk(tempDir());
    const topics = await connectTopics(sharedKafka().brokers);
    const owner = member(kafka.shardOwnership("a"));
    atEnd(() => Promise.all([kafka.close(), disk.close(), topics.close()]));
    atEnd(owner.stop);
    const lease = await until(() => owner.leases[0], "the shard");
    return {
      kafka,
      topics,
      lease,
      topic: `${kafka.prefix}-state`,
      mirror: disk.store("mirror"),
      other: disk.store("other"),
      open: async (mirror: Store, held = lease) => (await kafka.tables(() => mirror))(held),
      rebuilds: () => kafka.lines.info.filter((line) => line.startsWith("Rebuilding")),
    };
  }

  test("brings a stale mirror up to date without rebuilding it", async () => {
    const { open, mirror, other, rebuilds } = await shard();
    await (await open(mirror)).commit(changes({ a: "1", b: "2", c: "3" }), positionAt(0, 1));
    await (await open(other)).commit(changes({ a: "4", b: null }), positionAt(0, 2));
    expect(await contents(await open(mirror))).toEqual({ rows: { a: "4", c: "3" }, offset: 2 });
    expect(rebuilds()).toEqual([]);
  });

  test("is followed without fencing, and a snapshot keeps its rows through later commits and a rebuild", async () => {
    const { kafka, open, mirror, other, rebuilds } = await shard();
    const owner = await open(other);
    await owner.commit(changes({ a: "1", b: "2" }), positionAt(0, 1));
    const pins = jest.spyOn(mirror, "snapshot");
    const { followTable } = await kafka.standbys(() => mirror, altered(other, { clear: async () => {} }));
    const snapshots = followTable(0, new AbortController().signal);
    const first = (await snapshots.next()).value;
    expect(await contents(first)).toEqual({ rows: { a: "1", b: "2" }, offset: 1 });
    expect(pins).not.toHaveBeenCalled();

    // This commit takes several fetches, and no snapshot has a part of it.
    const large = Array.from({ length: 12 }, (_, index) => [`l${index}`, Buffer.alloc(500_000)]);
    await owner.commit(
      [...changes({ a: "3", b: null }), ...large, ...large.map(([key]) => [key, undefined])],
      positionAt(0, 2),
    );
    const [write, states] = [mirror.write, []];
    const writes = jest.spyOn(mirror, "write").mockImplementation(async (rows) => {
      await write(rows);
      const [[a], { input, isPartial }] = [await mirror.get(["a"]), await readMirrorPosition(mirror)];
      states.push({ a: Buffer.from(a).toString(), offset: input.offset, isPartial });
    });
    const second = (await snapshots.next()).value;
    writes.mockRestore();
    // A mirror that stops within the commit says so, for a backup of its directory.
    expect(states).toContainEqual({ a: "3", offset: 1, isPartial: true });
    expect(states).not.toContainEqual({ a: "3", offset: 1, isPartial: false });
    expect(states.at(-1)).toEqual({ a: "3", offset: 2, isPartial: false });
    await snapshots.return();
    await owner.commit(changes({ a: "4" }), positionAt(0, 3));

    const now = Date.now.bind(Date);
    jest.spyOn(Date, "now").mockImplementation(() => now() + 365 * DAY_MS);
    const promoted = await open(mirror);
    expect(rebuilds()).toHaveLength(1);
    expect(await contents(promoted)).toEqual({ rows: { a: "4" }, offset: 3 });
    expect(await contents(first)).toEqual({ rows: { a: "1", b: "2" }, offset: 1 });
    expect(await contents(second)).toEqual({ rows: { a: "3" }, offset: 2 });
    expect(promoted.revision).toBe(owner.revision);
    expect(second.revision).toBeLessThan(owner.revision);
  });

  test("a zombie commits nothing, to Kafka or to its mirror, and stays dead", async () => {
    const { open, mirror, other } = await shard();
    const zombie = await open(mirror);
    await zombie.commit(changes({ a: "1" }), positionAt(0, 1));
    const owner = await open(other);
    for (const offset of [2, 3]) {
      await expect(zombie.commit(changes({ a: "z" }), positionAt(0, offset))).rejects.toMatchObject({
        code: "unavailable",
      });
    }
    await expect(zombie.get(["a"])).rejects.toMatchObject({ code: "unavailable" });
    await owner.commit(changes({ b: "2" }), positionAt(0, 4));
    expect(await contents(await open(mirror))).toEqual({ rows: { a: "1", b: "2" }, offset: 4 });
  });

  test("aborts the transaction that a dead owner left open", async () => {
    const { open, mirror, other, topics, topic } = await shard();
    await (await open(mirror)).commit(changes({ a: "1" }), positionAt(0, 1));
    const createPartitioner = kafkajs.Partitioners.DefaultPartitioner;
    const dead = topics.kafka.producer({ transactionalId: `${topic}-0`, createPartitioner });
    await dead.connect();
    atEnd(() => dead.disconnect());
    await (await dead.transaction()).send({ topic, messages: [{ key: "a", value: "half" }] });
    expect(await contents(await open(other))).toEqual({ rows: { a: "1" }, offset: 1 });
  });

  test("finds a commit that reached Kafka but not the mirror", async () => {
    const { open, mirror } = await shard();
    let full = false;
    const write: Store["write"] = (rows) =>
      full ? Promise.reject(new Error("disk full")) : mirror.write(rows);
    const table = await open(altered(mirror, { write }));
    full = true;
    await expect(table.commit(changes({ a: "1" }), positionAt(0, 1))).rejects.toMatchObject({
      code: "unavailable",
      message: expect.stringContaining("disk full"),
    });
    expect(await contents(await open(mirror))).toEqual({ rows: { a: "1" }, offset: 1 });
  });

  test("stops restoring when its lease ends, and later goes on from there", async () => {
    const { open, mirror, other, lease, rebuilds } = await shard();
    const rows = Object.fromEntries(
      Array.from({ length: 60 }, (_, at) => [`k${at}`, `${at}`.padEnd(200_000)]),
    );
    await (await open(other)).commit(changes(rows), positionAt(0, 9));

    const ending = new AbortController();
    const write: Store["write"] = (page) => mirror.write(page).then(() => ending.abort());
    const opening = open(altered(mirror, { write }), { ...lease, signal: ending.signal });
    await expect(opening).rejects.toMatchObject({ code: "unavailable" });
    expect((await mirror.get(["k0", "k59"])).map(Boolean)).toEqual([true, false]);

    expect(await contents(await open(mirror))).toEqual({ rows, offset: 9 });
    expect(rebuilds()).toEqual([]);
  });

  test("commits after its lease's signal has aborted", async () => {
    const { open, mirror, other, lease } = await shard();
    const ending = new AbortController();
    const table = await open(mirror, { ...lease, signal: ending.signal });
    ending.abort();
    await table.commit(changes({ a: "1" }), positionAt(0, 1));
    expect(await contents(await open(other))).toEqual({ rows: { a: "1" }, offset: 1 });
  });

  test("wipes rows that have no position, as a crash during clear leaves them", async () => {
    const { open, mirror } = await shard();
    await mirror.write(changes({ z: "left over" }));
    expect(await contents(await open(mirror))).toEqual({ rows: {}, offset: 0 });
  });

  test("refuses the mirror of another topic, though its position fits, and leaves it whole", async () => {
    const [old, fresh] = [await shard(), await shard()];
    await (await old.open(old.mirror)).commit(changes({ a: "old" }), positionAt(0, 1));
    await (await fresh.open(fresh.mirror)).commit(changes({ b: "1", c: "2" }), positionAt(0, 2));
    await expect(fresh.open(old.mirror)).rejects.toMatchObject({
      code: "unreadable",
      message: expect.stringContaining("may be the last copy"),
    });
    expect(await old.mirror.get(["a", "b"])).toEqual([expect.anything(), undefined]);
  });

  test("wipes a mirror that has missed a tombstone which compaction has since removed", async () => {
    const { open, mirror, other, topics, topic, kafka } = await shard();
    await (await open(mirror)).commit(changes({ gone: "1", kept: "2" }), positionAt(0, 1));
    const table = await open(other);
    await table.commit(changes({ gone: null }), positionAt(0, 2));

    const eager = {
      "cleanup.policy": "compact",
      "segment.ms": "50",
      "delete.retention.ms": "50",
      "min.cleanable.dirty.ratio": "0",
    };
    const configEntries = Object.entries(eager).map(([name, value]) => ({ name, value }));
    const type = kafkajs.ConfigResourceTypes.TOPIC;
    await topics.admin.alterConfigs({
      validateOnly: false,
      resources: [{ type, name: topic, configEntries }],
    });
    const raw = kafka.source("raw", topic);
    await until(async () => {
      // Only closed segments are compacted, and a write closes one.
      await table.commit([], positionAt(0, 3));
      for await (const batches of raw.read(topic, positionAt(0, 0), new AbortController().signal)) {
        return ![...batches].some(({ records }) => Buffer.from(records).includes("gone"));
      }
    }, "the tombstone to go");

    expect(await contents(await open(mirror))).toEqual({ rows: { kept: "2" }, offset: 3 });
  });

  test("trusts a mirror for half as long as tombstones are kept", async () => {
    const { open, mirror, rebuilds } = await shard();
    await (await open(mirror)).commit(changes({ a: "1" }), positionAt(0, 1));
    const today = Date.now();
    for (const [days, rebuilt] of [
      [3, 0],
      [7, 1],
    ]) {
      jest.spyOn(Date, "now").mockReturnValue(today + days * DAY_MS);
      expect(await contents(await open(mirror))).toEqual({ rows: { a: "1" }, offset: 1 });
      expect(rebuilds()).toHaveLength(rebuilt);
    }
  });
});
