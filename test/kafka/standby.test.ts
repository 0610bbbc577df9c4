// Mergers in this process, on real Kafka and LevelDB. The tests hand out the leases, so that no group takes time.
import { Readable } from "node:stream";
import { aborted, memory } from "@sketchd/async";
import { batchOfCell, Catalog, encodeDeltas, encodeGroup, FORMAT_VERSION, ownGap } from "@sketchd/core";
import { Merger } from "@sketchd/merger";
import { pb } from "@sketchd/proto";
import { parseConfig } from "@sketchd/runtime";
import { Bloom, hashKeys } from "@sketchd/sketch";
import { openDisk } from "@sketchd/store";
import { jest } from "@jest/globals";
import { Registry } from "prom-client";
import { requireSameTopic } from "../../packages/kafka/src/topic-ids.ts";
import { describeWith, tempDir, uniqueName, until } from "../support/index.ts";
import { cleanUps, connect } from "./fixtures.ts";

const HOUR = 3_600_000;
const FIRST_HOUR = Math.floor(Date.now() / HOUR) - 6;
const startOf = (hour) => (FIRST_HOUR + hour) * HOUR;
const { Verb } = pb.KeyCommand;
const SKETCHES = {
  hll: { source: "clicks", type: "hll", key: "user", by: ["page"], window: "1h" },
  bitmap: { source: "clicks", type: "bitmap", key: "user", by: ["page"], window: "1h" },
  bloom: { source: "clicks", type: "bloom", key: "user", window: "1h", retain: "1d", errorRate: 1e-6 },
};
const config = parseConfig(JSON.stringify({ sources: { clicks: {} }, sketches: SKETCHES }), "test");
const layout = { ...config.layout, shards: 1 };

const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);
const bytesOf = ({ buffer, byteOffset, byteLength }) => new Uint8Array(buffer, byteOffset, byteLength);
const hashesOf = (users) => hashKeys(users.map(String));
const command = (verb, key, users = [], more = {}) => ({ verb, key, hashes: hashesOf(users), ...more });
const ASKED = range(0, 400).map((index) => index * 100);

describeWith(["kafka"], "a standby", () => {
  const atEnd = cleanUps();
  afterEach(() => jest.restoreAllMocks());

  /** `alter` replaces some of the standbys' ports. */
  async function startMerger(prefix, alter = (ports) => ports) {
    const [kafka, disk, stop] = [await connect({ prefix }), await openDisk(tempDir()), new AbortController()];
    const catalog = new Catalog(kafka.catalog, kafka.deltas);
    const sketches = await catalog.declare({ ...config, layout }, stop.signal);
    const lines = [];
    const note = (fields, message) => lines.push({ ...fields, message });
    const mirror = disk.store("mirror");
    const [mirrorOf, scratch, registry] = [() => mirror, disk.store("scratch"), new Registry()];
    const merger = new Merger({
      ...{ layout, sketches, catalog, registry, topics: new Map(), dataDir: tempDir() },
      ...{ deltas: kafka.deltas, destination: kafka.destination },
      log: { debug: note, info: note, warn: note, error: note },
      openTable: await kafka.tables(mirrorOf),
      standbys: alter(await kafka.standbys(mirrorOf, scratch)),
    });
    const jobs = {};
    const run = (work, signal, standBy) => (Object.assign(jobs, { work, standBy }), aborted(signal));
    const running = [merger.run({ run }, stop.signal), catalog.follow(stop.signal)];
    const leases = {};
    function give(job, fields) {
      const ending = new AbortController();
      const done = jobs[job]({ partition: 0, signal: ending.signal, ...fields });
      running.push(done);
      stop.signal.addEventListener("abort", () => ending.abort());
      leases[job] = () => (ending.abort(), done);
    }
    atEnd(async () => {
      stop.abort();
      await Promise.all(running).finally(() => Promise.all([kafka.close(), disk.close()]));
    });
    const node = {
      ...{ kafka, catalog, sketches, merger, mirror, registry, lines, signal: stop.signal, isWarm: false },
      async own() {
        give("work", { held: () => true, confirm: async () => {}, commit: async () => {} });
        leases.standBy?.();
        await until(() => merger.serves(0), "the shard to be served");
      },
      release: () => leases.work(),
      standDown: () => leases.standBy(),
      async standBy() {
        node.isWarm = false;
        give("standBy", { setWarm: (isWarm) => (node.isWarm = isWarm), isInGroup: () => !node.isCutOff });
        await until(() => node.isWarm, "a warm standby");
      },
      async checkpoint() {
        await Readable.from(merger.dump(0, stop.signal)).toArray();
      },
      metric: async (name) => (await registry.getSingleMetric(name).get()).values[0]?.value,
      async hasScratchRows() {
        for await (const _ of scratch.range("", "~")) return true;
        return false;
      },
    };
    return node;
  }

  async function pair(alter?) {
    const prefix = uniqueName("standby");
    const owner = await startMerger(prefix);
    await owner.own();
    return [owner, await startMerger(prefix, alter)];
  }

  /** Gives the users to every sketch, on a page and in an hour of their own, and to two Redis keys. */
  async function write({ merger, sketches }, hour, users) {
    const deltas = sketches.map((sketch) => {
      const { id, type } = sketch;
      const keys =
        type.keys === "ids" ? new Uint32Array(users.flatMap((user) => [user, 0])) : hashesOf(users);
      const group = encodeGroup(type.name === "bloom" ? [] : [`page ${hour % 2}`]);
      return {
        id,
        type: type.name,
        cells: [batchOfCell(startOf(hour), group, type.fold(sketch, layout, keys))],
      };
    });
    await merger.union(0, encodeDeltas(deltas));
    const filter = { capacity: 100_000, errorRate: 1e-6, expansion: 2 };
    await merger.execute(0, [
      command(Verb.HLL_ADD, "h", users),
      command(Verb.BLOOM_ADD, "b", users, { filter }),
    ]);
  }

  function selectionOf({ id, type }) {
    const spans = range(0, 6).map((hour) => ({ from: startOf(hour), to: startOf(hour + 1) }));
    const question =
      type.name === "bloom"
        ? { lookup: { hashes: bytesOf(hashesOf(ASKED)) } }
        : { unions: { filters: [{}], by: [0], spans } };
    return new pb.Selection({
      version: FORMAT_VERSION,
      sketchId: id,
      from: -Infinity,
      to: Infinity,
      ...question,
    });
  }

  /** A lookup's error rate depends on which keys are in layers yet, and `asOf` on the clock. */
  async function answersOf(shards, sketches) {
    const results = await Promise.all(sketches.map((sketch) => shards.select(0, selectionOf(sketch))));
    const [hll, bloom] = await shards.execute(0, [
      command(Verb.HLL_READ, "h"),
      command(Verb.BLOOM_LOOKUP, "b", ASKED),
    ]);
    const encoded = results.map((result) =>
      pb.ShardResult.encode({ ...result, asOf: 0, errorRate: 0 }).finish(),
    );
    return [...encoded, hll.data, bloom.data].map((bytes) => Buffer.from(bytes).toString("hex"));
  }

  /** Asks the standby first, which must therefore catch up by itself. */
  async function expectSame(owner, standby) {
    const answers = await answersOf(standby.merger.standby, standby.sketches);
    expect(answers).toEqual(await answersOf(owner.merger, owner.sketches));
    return answers;
  }

  /** Lets a test hold up the standby's deltas. */
  function gate() {
    let opened = Promise.resolve();
    const control = {
      close: () => (opened = new Promise((resolve) => (control.open = resolve))),
      alter(ports) {
        const read = ports.deltas.read.bind(ports.deltas);
        ports.deltas.read = async function* (...args) {
          for await (const slice of read(...args)) yield (await opened, slice);
        };
        return ports;
      },
    };
    return control;
  }

  test("gives the owner's bytes across checkpoints, a deletion and a promotion, and writes nothing to Kafka", async () => {
    const [owner, standby] = await pair();
    await write(owner, 0, range(0, 10_000));
    await owner.checkpoint();
    await write(owner, 1, range(5000, 15_000));
    await expect(standby.merger.standby.select(0, selectionOf(owner.sketches[0]))).rejects.toMatchObject({
      code: "unavailable",
    });
    const ends = await owner.kafka.deltas.ends([0]);
    await standby.standBy();
    const seen = [await expectSame(owner, standby)];
    expect(await owner.kafka.deltas.ends([0])).toEqual(ends);
    await expect(standby.merger.select(0, selectionOf(owner.sketches[0]))).rejects.toThrow("not held");
    await expect(standby.merger.standby.execute(0, [command(Verb.DELETE, "h")])).rejects.toThrow("not held");

    // The owner isn't fenced, and its checkpoint frees the standby's memory.
    await write(owner, 2, range(15_000, 25_000));
    seen.push(await expectSame(owner, standby));
    const unsavedBytes = await standby.metric("sketchd_standby_memory_bytes");
    await owner.checkpoint();
    await until(async () => {
      await expectSame(owner, standby);
      return (await standby.metric("sketchd_standby_memory_bytes")) < unsavedBytes;
    }, "a new generation");

    await write(owner, 3, range(25_000, 30_000));
    seen.push(await expectSame(owner, standby));
    for (const { id, type } of owner.sketches) {
      const filters = type.name === "bloom" ? [] : [{ values: ["page 0"] }];
      const deletion = {
        id,
        sketchId: id,
        from: 0,
        to: startOf(3),
        filters,
        madeAt: Date.now(),
        sourceEnds: [],
      };
      await owner.catalog.addDeletion(deletion, owner.signal);
    }
    await owner.kafka.deltas.append(0, [
      pb.Delta.encode({ version: FORMAT_VERSION, lastDeletion: owner.catalog.lastDeletion }).finish(),
    ]);
    await owner.merger.execute(0, [command(Verb.DELETE, "h"), command(Verb.DELETE, "b")]);
    seen.push(await expectSame(owner, standby));

    await write(owner, 4, range(30_000, 35_000));
    seen.push(await expectSame(owner, standby));
    for (const [index, answers] of seen.slice(1).entries())
      answers.forEach((answer, kind) =>
        expect([index, kind, answer]).not.toEqual([index, kind, seen[index][kind]]),
      );
    expect(await standby.metric("sketchd_standbys")).toBe(1);
    expect(await standby.metric("sketchd_standby_warm")).toBe(1);
    expect(await standby.metric("sketchd_shard_serving")).toBeUndefined();

    await owner.release();
    const promotion = standby.own();
    do expect(await answersOf(standby.merger.standby, standby.sketches)).toEqual(seen.at(-1));
    while (!standby.merger.serves(0));
    await promotion;

    await write(standby, 5, range(35_000, 40_000));
    await standby.checkpoint();
    await owner.standBy();
    await expectSame(standby, owner);
    expect([...owner.lines, ...standby.lines].filter(({ stalled }) => stalled)).toEqual([]);
  });

  test("waits for the writes that were acknowledged before a question, and its questions share a request", async () => {
    const deltas = gate();
    let ends;
    const [owner, standby] = await pair(
      (ports) => ((ends = jest.spyOn(ports.deltas, "endPositions")), deltas.alter(ports)),
    );
    // With a delta of the present leader applied, a read has no position to verify first.
    await write(owner, 1, [1]);
    await standby.standBy();
    deltas.close();
    await write(owner, 0, range(0, 1000));
    ends.mockClear();
    const askedAt = Date.now();
    const selection = selectionOf(owner.sketches[0]);
    const asking = Promise.all(range(0, 20).map(() => standby.merger.standby.select(0, selection)));
    const arrivedAt = Date.now();
    await until(() => ends.mock.calls.some(([shards]) => shards.length >= 20), "one request");
    // This returns after the questions' request, so a read that didn't wait has been answered.
    await Promise.all(ends.mock.results.map(({ value }) => value));
    await standby.kafka.deltas.ends([0]);
    deltas.open();
    const expected = await owner.merger.select(0, selection);
    for (const result of await asking) {
      expect({ ...result, asOf: 0 }).toEqual({ ...expected, asOf: 0 });
      expect(result.asOf).toBeGreaterThanOrEqual(askedAt);
      expect(result.asOf).toBeLessThanOrEqual(arrivedAt);
    }
  });

  test("leaves a read to other mergers if the deltas have been created again", async () => {
    let ends;
    const [owner, standby] = await pair(
      (ports) => ((ends = jest.spyOn(ports.deltas, "endPositions")), ports),
    );
    await standby.standBy();
    ends.mockImplementation(async () => requireSameTopic("deltas", "old", "new"));
    await expect(standby.merger.standby.select(0, selectionOf(owner.sketches[0]))).rejects.toMatchObject({
      code: "unavailable",
      message: expect.stringContaining("created again"),
    });
  });

  test("refuses reads while its merger has no group session", async () => {
    const [owner, standby] = await pair();
    await standby.standBy();
    const read = () => standby.merger.standby.select(0, selectionOf(owner.sketches[0]));
    standby.isCutOff = true;
    await expect(read()).rejects.toThrow("has lost its group session");
    standby.isCutOff = false;
    await expect(read()).resolves.toBeDefined();
  });

  test("writes its state to its own disk when memory is short, and is then promoted by a replay", async () => {
    const [owner, standby] = await pair();
    await write(owner, 0, range(0, 10_000));
    await owner.checkpoint();
    await write(owner, 0, range(10_000, 20_000));
    await write(owner, 1, range(20_000, 30_000));
    const answers = await answersOf(owner.merger, owner.sketches);
    await owner.release();

    const shareOf = memory.shareOf.bind(memory);
    jest.spyOn(memory, "idleBytesOf").mockReturnValue(0);
    jest.spyOn(memory, "shareOf").mockImplementation((use) => (use === "unsaved" ? 200_000 : shareOf(use)));
    await standby.standBy();
    await until(standby.hasScratchRows, "rows on disk");
    expect(await answersOf(standby.merger.standby, standby.sketches)).toEqual(answers);
    jest.restoreAllMocks();

    const promotion = standby.own();
    do expect(await answersOf(standby.merger.standby, standby.sketches)).toEqual(answers);
    while (!standby.merger.serves(0));
    await promotion;
    expect(standby.lines).toContainEqual(expect.objectContaining({ fromStandby: false }));
    expect(await answersOf(standby.merger, standby.sketches)).toEqual(answers);
    await until(async () => !(await standby.hasScratchRows()), "the standby's own rows to go");
  });

  test("is promoted without a replay, and its first checkpoint has what it applied as a standby", async () => {
    const [owner, standby] = await pair();
    await write(owner, 0, range(0, 3000));
    await owner.checkpoint();
    await write(owner, 0, range(3000, 6000));
    const answers = await answersOf(owner.merger, owner.sketches);
    await owner.release();
    await standby.standBy();
    await standby.own();
    expect(standby.lines).toContainEqual(expect.objectContaining({ fromStandby: true }));
    await standby.checkpoint();
    await standby.release();
    await owner.own();
    expect(await answersOf(owner.merger, owner.sketches)).toEqual(answers);
  });

  test("is not promoted as it is once the owner has committed more", async () => {
    const [owner, standby] = await pair((ports) => ({
      ...ports,
      async *followTable(shard, signal) {
        for await (const snapshot of ports.followTable(shard, signal)) {
          yield snapshot;
          await aborted(signal);
        }
      },
    }));
    await standby.standBy();
    await write(owner, 0, range(0, 10_000));
    await owner.checkpoint();
    const answers = await expectSame(owner, standby);
    await owner.release();
    await standby.own();
    expect(standby.lines).toContainEqual(expect.objectContaining({ fromStandby: false }));
    expect(await answersOf(standby.merger, standby.sketches)).toEqual(answers);
  });

  test("takes the mirror of a former owner, whose reads in flight still end with its answers", async () => {
    const [owner, next] = await pair();
    await write(owner, 0, range(0, 10_000));
    await owner.checkpoint();
    // Keys are read a page at a time, and the first page is held up.
    const lookup = [
      command(Verb.BLOOM_LOOKUP, "b", ASKED),
      ...range(0, 600).map((key) => command(Verb.HLL_COUNT, `${key}`)),
    ];
    const [get, held] = [owner.mirror.get, gate()];
    const opened = held.close();
    const reads = jest.spyOn(owner.mirror, "get").mockImplementationOnce(async (keys) => {
      const rows = await get(keys);
      return opened.then(() => rows);
    });
    const reading = owner.merger.execute(0, [...lookup, command(Verb.HLL_COUNT, "later")]);
    await until(() => reads.mock.calls.length > 0, "a read of the disk");

    await owner.release();
    await next.own();
    await next.merger.execute(0, [command(Verb.HLL_ADD, "later", [1]), command(Verb.DELETE, "b")]);
    await next.checkpoint();
    await owner.standBy();
    held.open();
    const replies = await reading;
    expect([...replies[0].data]).toEqual(ASKED.map((user) => (user < 10_000 ? 1 : 0)));
    expect(replies.at(-1).count).toBe(0);
  });

  test("has a peer's Bloom layers before the owner has stored them, and refuses a dropped sketch", async () => {
    const [owner, standby] = await pair();
    await owner.release();
    await standby.standBy();
    const sketch = owner.sketches.find(({ name }) => name === "bloom");
    const filter = new Bloom({ capacity: 20_000, errorRate: 1e-6 });
    filter.addHashes(hashesOf(range(0, 20_000)));
    const cells = [batchOfCell(startOf(0), encodeGroup([]), filter.encode())];
    await owner.kafka.deltas.append(
      0,
      encodeDeltas([{ id: sketch.id, type: "bloom", cells }], { peer: "us" }),
    );
    const lookUp = () => standby.merger.standby.select(0, selectionOf(sketch));
    expect([...(await lookUp()).present]).toEqual(ASKED.map((user) => (user < 20_000 ? 1 : 0)));
    expect(await standby.hasScratchRows()).toBe(true);

    await standby.catalog.drop("bloom", standby.signal);
    await expect(lookUp()).rejects.toMatchObject({ code: "not_found" });
  });

  describe("whose deltas are truncated under a new leader", () => {
    /** Only a broker's restart truncates a log, so the port reports it for the position that the standby has reached. */
    async function truncated() {
      let port;
      const [owner, standby] = await pair((ports) => ((port = ports.deltas), ports));
      await write(owner, 0, range(0, 100));
      await owner.checkpoint();
      const [to] = await port.endPositions([0]);
      await write(owner, 1, range(100, 200));
      await standby.standBy();
      await expectSame(owner, standby);
      const [from] = await port.endPositions([0]);
      const find = async ({ offset }) =>
        offset === from.offset ? { cause: "truncated", from, to } : undefined;
      for (const log of [port, standby.kafka.deltas])
        jest.spyOn(log, "findDiscontinuity").mockImplementation(find);
      return [owner, standby, port, { ...to, epoch: to.epoch + 1 }];
    }

    test("refuses reads before its reader has noticed, and records the loss once it is promoted", async () => {
      const [owner, standby, port, end] = await truncated();
      const selection = selectionOf(owner.sketches[0]);
      jest.spyOn(port, "endPositions").mockResolvedValue([end]);
      await expect(standby.merger.standby.select(0, selection)).rejects.toThrow("truncated");
      await owner.release();
      await standby.own();
      expect((await standby.merger.select(0, selection)).gaps).toMatchObject([{ cause: "state_lost" }]);
    });

    test("stays cold until the owner has checkpointed the gap", async () => {
      const [owner, standby] = await truncated();
      await standby.standDown();
      const warming = standby.standBy();
      await until(() => standby.lines.some(({ reason }) => reason?.includes("truncated")), "a refusal");
      expect(standby.merger.standsBy(0)).toBe(false);
      const { id, type } = owner.sketches[0];
      const gaps = [ownGap("state_lost", -Infinity, Date.now(), Date.now())];
      await owner.merger.union(0, encodeDeltas([{ id, type: type.name, cells: [], gaps }]));
      await warming;
      await expectSame(owner, standby);
    });
  });

  test("a hand-over lets a Redis write in flight finish, and refuses later ones as not done", async () => {
    const owner = await startMerger(uniqueName("standby"));
    await owner.own();
    const add = () => owner.merger.execute(0, [command(Verb.HLL_ADD, "h", [1])]);
    const { deltas } = owner.kafka;
    const append = deltas.append.bind(deltas);
    let released, late;
    jest.spyOn(deltas, "append").mockImplementation(async (shard, records) => {
      if (pb.Delta.decode(records[0]).keys) {
        released = owner.release();
        late = await add().catch(({ code }) => code);
      }
      return append(shard, records);
    });
    expect(await add()).toMatchObject([{ done: true }]);
    expect(late).toBe("unavailable");
    await released;
  });
});
