import { emptyTally, encodeProgress } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { status } from "./status.ts";
import { sketchOf } from "./testing/sketches.ts";

const sketch = sketchOf();
const position = { offset: 70, tally: { ...emptyTally(), added: 60, rejected: 4 }, lost: 6, lostAt: 500 };
const topic = {
  bounds: async () => [{ partition: 0, start: 0, end: 100 }],
  committed: async () => new Map([[0, encodeProgress(new Map([[sketch.id, position]]))]]),
};
const shardStatus = async (shard) =>
  new pb.ShardStatus({
    sketches: [{ id: sketch.id, asOf: 1000 + shard, posted: { added: 5, rejected: 1 } }],
  });
const never = () => new Promise(() => {});

function ask(shards, source) {
  return status({
    layout: { region: "eu", peers: [], shards: 2 },
    replicators: new Map(),
    sources: [{ ...sketch.source, topic: "clicks" }],
    sketches: [sketch],
    shards,
    topics: new Map([["clicks", source]]),
    version: "1.2.3",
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
  });
});

test("what hangs is named, and no counter is given low", async () => {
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
