import { emptyTally, encodeWorkerCommit, positionAt, REDIS_KEYS, toMetadata } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { sketchOf } from "../testing/sketches.ts";
import { status } from "./status.ts";

const sketch = sketchOf();
const cursor = { position: positionAt(0, 70), tally: { ...emptyTally(), added: 60, rejected: 4 } };
const gaps = [{ from: 100, to: 200, cause: "deleted", region: "", offsets: 6, noticedAt: 500 }];
const shown = [{ from: "1970-01-01T00:00:00.100Z", to: "1970-01-01T00:00:00.200Z", cause: "deleted" }];
const topic = {
  bounds: async () => ({ partitions: [{ topic: "clicks", partition: 0, start: 0, end: 100 }] }),
  committed: async () =>
    new Map([
      ["clicks/0", { partition: 0, metadata: encodeWorkerCommit(new Map([[sketch.id, cursor]]), "") }],
    ]),
};
const shardStatus = async (shard) =>
  new pb.ShardStatus({
    sketches: [{ id: sketch.id, asOf: 1000 + shard, posted: { added: 5, rejected: 1 }, gaps }],
  });
const never = () => new Promise(() => {});

function ask(shards, source, more = {}) {
  return status({
    layout: { region: "eu", peers: [], shards: 2 },
    replicators: new Map(),
    dedupes: new Map(),
    outputs: [],
    sources: [{ ...sketch.source, topic: "clicks" }],
    sketches: [sketch],
    shards,
    topics: new Map([["clicks", source]]),
    version: "1.2.3",
    ...more,
  });
}

test("counters add the topic's events to those posted to each shard", async () => {
  const { sources, sketches } = await ask({ status: shardStatus }, topic);
  expect(sources.clicks).toEqual({ topic: "clicks", partitions: 1, rejected: 6, tombstone: 0 });
  expect(sketches.visitors).toMatchObject({
    asOf: "1970-01-01T00:00:01.000Z",
    lag: 30,
    added: 70,
    gap: { offsets: 6 },
    gaps: shown,
  });
});

test("the gaps of Redis clients' keys show apart from the sketches", async () => {
  const status = async (shard) => new pb.ShardStatus({ sketches: shard ? [{ id: REDIS_KEYS, gaps }] : [] });
  const { redisKeys, sketches } = await ask({ status }, topic);
  expect([redisKeys, sketches.visitors.gaps]).toEqual([{ gaps: shown }, []]);
  expect((await ask({ status: shardStatus }, topic)).redisKeys).toBeUndefined();
});

test("a peer is named once what was copied from it is old", async () => {
  const peers = { us: { asOf: Date.now() - 60_000 }, ap: { asOf: Date.now() } };
  const status = async () => new pb.ShardStatus({ sketches: [{ id: sketch.id, peers }] });
  const group = {
    committed: async () => new Map([[0, toMetadata(pb.ReplicatorCommit.encode({ version: 2 }).finish())]]),
  };
  const answer = await ask({ status }, topic, {
    replicators: new Map([
      ["us", group],
      ["ap", group],
    ]),
  });
  expect(answer.peers).toMatchObject({
    us: { problems: [expect.stringContaining("unreachable or far behind")] },
    ap: { problems: [] },
  });
});

test("whatever hangs is named, and its counters are null rather than low", async () => {
  const answer = await ask(
    { status: (shard) => (shard === 1 ? never() : shardStatus(shard)) },
    { ...topic, bounds: never },
  );
  expect(answer.sources.clicks).toMatchObject({
    rejected: null,
    error: expect.stringContaining("Kafka did not answer"),
  });
  expect(answer.sketches.visitors).toMatchObject({ asOf: null, lag: null, added: null });
  expect(answer.shards.map(({ error }) => error)).toEqual([
    undefined,
    expect.stringContaining("shard 1 did not answer"),
  ]);
});

test("a shard without its owner is readable only if a standby answers", async () => {
  const refuse = () => Promise.reject(new Error("no merger owns it"));
  const owners = { locate: async () => new Map([[0, { owner: undefined, standbys: ["http://b"] }]]) };
  const execute = async (shard) => (shard === 0 ? [] : refuse());
  const { shards } = await ask({ status: refuse, execute }, topic, { owners });
  expect(shards).toEqual([
    { shard: 0, owner: null, standbys: ["http://b"], error: "no merger owns it", readable: true },
    { shard: 1, owner: null, error: "no merger owns it" },
  ]);
});
