// A stage's shards on local tables, backed up and restored. test/e2e/dedupe-backup.test.ts does it on Kafka.
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { asBackup, FORMAT_VERSION, readBackup, toMetadata, writeBackup } from "@sketchd/core";
import { EventPacker } from "@sketchd/fold";
import { pb } from "@sketchd/proto";
import { localTables, openDisk } from "@sketchd/store";
import { tempDir, uniqueName } from "@sketchd/test/support";
import { field } from "../../../../packages/fold/src/testing/definitions.ts";
import { batchOf } from "../../../../packages/fold/src/testing/records.ts";
import { ensureContinuity } from "../forwarder/continuity.ts";
import { Deduplicator } from "../forwarder/deduplicator.ts";
import { isIdKey } from "../forwarder/row-keys.ts";
import { migrateIds } from "../ids/format-1.ts";
import { backUpRunningStage, backUpStageMirror, StageRestore } from "../index.ts";
import { idsOfRow } from "./saved-ids.ts";

const WITHIN = 1000;
const { signal } = new AbortController();
const definition = { name: "clicks", key: [field("id")], order: undefined };
const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);
const leaseOf = (partition) => ({ partition, confirm: async () => {} });

let disk;
beforeAll(async () => void (disk = await openDisk(tempDir())));
afterAll(() => disk.close());

async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

/** A stage with one source partition, whose broker's clock starts at `now`. */
function stageOf(count, { now = 1e9, commits = [] } = {}) {
  const stores = range(0, count).map(() => disk.store(uniqueName("shard")));
  const changelogs = stores.map(() => []);
  const packer = new EventPacker(definition, count);
  const open = (shard) =>
    Deduplicator.restore(stores[shard], { withinMs: WITHIN, regions: ["eu"], shard, shards: count }, signal);
  const ports = {
    stateId: "state",
    routed: { id: "routed", findDiscontinuity: async () => undefined },
    shards: { committed: async () => new Map(commits.map((metadata, shard) => [shard, { metadata }])) },
    openTable: localTables((shard) => stores[shard]),
    async *changelog(shard, _signal, tail) {
      for (const changes of changelogs[shard].slice(tail ? -1 : 0)) yield { changes };
    },
  };
  return {
    stores,
    changelogs,
    open,
    ports,
    summaries: () => Promise.all(stores.map(async (_, shard) => (await open(shard)).summary)),
    /** Routes one event for each id, from source offset `from` on, and resolves with the ids that are forwarded. */
    async send(ids, { from, time, to = range(0, count), restarts = 0 }) {
      const records = ids.map((id) => ({ value: JSON.stringify({ id }), timestampDelta: time }));
      packer.pack(batchOf(records, { baseOffset: from, baseTimestamp: 0 }), 0, 0);
      const [events, forwarded] = [packer.drain(), []];
      now += WITHIN / 2;
      for (const shard of to) {
        const value = pb.RoutedBatch.encode({
          version: FORMAT_VERSION,
          input: { topicId: "source", restarts },
          watermark: { region: "eu", partitions: 1, time },
          until: { offset: from + ids.length, epoch: 3 },
          events: events.get(shard)?.[0],
        }).finish();
        const { output, changes } = await (await open(shard)).deduplicate([{ appendTime: now, value }]);
        await stores[shard].write(changes);
        changelogs[shard].push([...changes]);
        forwarded.push(...output.map(({ id }) => Number(id)));
      }
      return forwarded.sort((a, b) => a - b);
    },
  };
}

const READERS = {
  "its state topic": ({ stores, ports }) => backUpRunningStage("clicks", stores.length, ports, signal),
  async *"its mirrors"({ stores }) {
    for (const [shard, store] of stores.entries()) yield* backUpStageMirror("clicks", shard, store);
  },
};

async function fileOf(stage, read = READERS["its mirrors"]) {
  const chunks = await collect(writeBackup(asBackup({ shards: stage.stores.length }, read(stage))));
  return () => readBackup(chunks, "the backup");
}

async function restore(old, into, file) {
  file ??= await fileOf(old);
  const checked = await StageRestore.check(definition, old.stores.length, file());
  await checked.write(into.ports, into.stores.length, file(), leaseOf);
  return checked;
}

const rowsIn = async (store) => (await collect(store.range("A", "z"))).flat();
const idsIn = (rows) =>
  rows
    .filter(([key]) => isIdKey(key))
    .map(idsOfRow)
    .flatMap((ids) => range(0, ids.length).map((index) => Number(`${Buffer.from(ids.id(index))}`)))
    .sort((a, b) => a - b);
const sum = (items, read) => items.reduce((total, each) => total + read(each), 0);

test.each(Object.keys(READERS))(
  "from %s, each id that has not expired goes to one child, however often",
  async (from) => {
    const old = stageOf(2);
    for (const step of range(0, 5))
      await old.send(range(100 * step, 100 * step + 100), { from: 100 * step, time: 1 + step * WITHIN });
    const file = await fileOf(old, READERS[from]);
    const saved = (await collect(file())).flatMap(({ rows }) => rows?.rows ?? []);
    expect(idsIn(saved.map(({ key, value }) => [key, value]))).toEqual(range(200, 500));
    expect(saved.filter(({ key }) => !isIdKey(key))).toHaveLength(4);

    const next = stageOf(6);
    await restore(old, next, file);
    const rows = await Promise.all(next.stores.map(rowsIn));
    await restore(old, next, file);
    expect(await Promise.all(next.stores.map(rowsIn))).toEqual(rows);
    expect(idsIn(rows.flat())).toEqual(range(200, 500));
    const summaries = await next.summaries();
    expect([
      sum(summaries, ({ ids }) => ids),
      sum(summaries, ({ totals }) => totals?.forwarded ?? 0),
    ]).toEqual([300, 500]);
    expect(await next.send(range(300, 510), { from: 500, time: 1 + 4 * WITHIN })).toEqual(range(500, 510));
  },
);

test.each([0, 2e9])(
  "under a broker's clock at %d, ids stay for `within`, and then expire in every child",
  async (now) => {
    const old = stageOf(1);
    // Most children have no id of the first generation.
    await old.send([0], { from: 0, time: 1 });
    await old.send(range(1, 100), { from: 1, time: WITHIN / 2 });
    const next = stageOf(4, { now });
    await restore(old, next);
    const held = [];
    while (held.length < 4) {
      await next.send([], { from: 100, time: 100 * WITHIN });
      held.push(sum(await next.summaries(), ({ ids }) => ids));
    }
    expect(held).toEqual([100, 100, 100, 0]);
  },
);

test("routers start at the slowest shard's position, or at the beginning if a shard has none", async () => {
  const old = stageOf(2);
  const inputs = async () => (await restore(old, stageOf(2))).catalogEntry(old.ports).restoredInputs;
  const expected = (restarts, position) => [
    { input: expect.objectContaining({ topicId: "source", restarts }), position },
  ];
  expect(await inputs()).toEqual([]);
  await old.send(range(0, 10), { from: 0, time: 1, to: [0] });
  expect(await inputs()).toEqual(expected(0, undefined));
  await old.send(range(0, 5), { from: 0, time: 1, to: [1] });
  expect(await inputs()).toEqual(expected(0, { offset: 5, epoch: 3 }));
  // Kafka has reused the offsets, and only one shard knows.
  await old.send([20], { from: 0, time: 1, to: [1], restarts: 1 });
  expect(await inputs()).toEqual(expected(1, undefined));
});

test.each([
  ["its mirrors", "before", 0],
  ["its mirrors", "in the middle of", 1],
  ["its state topic", "in the middle of", 1],
  ["its state topic", "after", 2],
])("a stage of release 0.1.0 is divided too, from %s %s its migration", async (from, _when, progress) => {
  const fixture = new URL("../../../../test/stored/v1/topics.json.gz", import.meta.url);
  const { topics, commit: workers } = JSON.parse(gunzipSync(readFileSync(fixture)).toString());
  const [old, next] = [stageOf(2), stageOf(4)];
  for (const [shard, store] of old.stores.entries()) {
    const records = topics["dedupe-users-state"].filter(({ partition }) => partition === shard);
    const commit = async (changes) => void (await store.write(changes), old.changelogs[shard].push(changes));
    const rows = records.map(({ key, value }) => [
      `${Buffer.from(key, "base64")}`,
      Buffer.from(value, "base64"),
    ]);
    await commit(rows.filter(([key]) => key !== "!offset"));
    async function* someRows(first, end) {
      yield (await collect(store.range(first, end))).flat().slice(0, progress === 1 ? 100 : undefined);
    }
    if (progress > 0) await migrateIds({ range: someRows, commit }, signal);
    if (progress === 2) await commit((await (await old.open(shard)).deduplicate([])).changes);
  }
  const file = await fileOf(old, READERS[from]);
  const checked = await StageRestore.check({ ...definition, order: field("page") }, 2, file());
  await checked.write(next.ports, 4, file(), leaseOf);

  // Until Kafka has compacted the state topic, it has the ids that have moved twice.
  const repeats = from === "its state topic" && progress === 1 ? 200 : 0;
  expect(sum(await next.summaries(), ({ ids }) => ids)).toBe(workers.offset + repeats);
  // A shard of that release knew only the offsets of its own events, so one is short of the source's 5,300.
  expect(checked.catalogEntry(next.ports).restoredInputs).toMatchObject([
    { position: { offset: 5291, epoch: -1 } },
  ]);
});

test("a commit that an earlier stage left in the group doesn't look like lost state", async () => {
  const old = stageOf(1);
  await old.send([1], { from: 0, time: 1 });
  const stale = new pb.ForwarderCommit({ version: FORMAT_VERSION, sequence: 900, position: { offset: 70 } });
  const next = stageOf(1, { commits: [toMetadata(pb.ForwarderCommit.encode(stale).finish())] });
  await restore(old, next);
  const [{ sequence }] = await next.summaries();
  const table = await next.ports.openTable(leaseOf(0));
  expect(await ensureContinuity({ ports: next.ports }, table, sequence, stale)).toBeUndefined();
});

test("a shard that had lost its state still refuses", async () => {
  const [old, next] = [stageOf(1), stageOf(2)];
  await old.stores[0].write([["x", Buffer.from("lost")]]);
  expect((await restore(old, next)).isRefusing).toBe(true);
  const table = await next.ports.openTable(leaseOf(1));
  expect(await ensureContinuity({ ports: next.ports }, table, 0, new pb.ForwarderCommit())).toBe("lost");
});

test("a missing shard, ids of another layout, a damaged row and a half-built mirror are refused", async () => {
  const old = stageOf(2);
  const file = await fileOf(old);
  await expect(StageRestore.check(definition, 3, file())).rejects.toThrow('lacks shard 2 of dedupe "clicks"');
  await expect(StageRestore.check(definition, 1, file())).rejects.toThrow("a section too many");

  await old.send(range(1000, 1100), { from: 0, time: 1 });
  const ordered = { ...definition, order: field("$key") };
  await expect(StageRestore.check(ordered, 2, (await fileOf(old))())).rejects.toThrow(
    "belong to another shard",
  );
  await old.stores[1].write([["p/source/0/0", Buffer.from([0xff])]]);
  await expect(restore(old, stageOf(2))).rejects.toThrow('unreadable row "p/source/0/0"');
  await old.stores[1].write([["s", undefined]]);
  await expect(fileOf(old)).rejects.toThrow('shard 1 of dedupe "clicks" was still being built');
});
