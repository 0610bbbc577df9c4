import { batchOfCell } from "@sketchd/core";
import { write } from "./write.ts";

const deltas = () =>
  new Map([
    [0, [{ id: "filled", type: "hll", cells: [batchOfCell(0, "[]", new Uint8Array(1))] }]],
    [1, [{ id: "accepted", type: "hll", cells: [], acceptGaps: true }]],
  ]);

test("no cell is written unless the catalog has noted its sketch", async () => {
  const [noted, written] = [[], []];
  const shards = { union: async (shard) => void written.push(shard) };
  const down = { noteWritten: () => Promise.reject(new Error("Kafka is down")) };
  await expect(write({ shards, catalog: down }, deltas())).rejects.toThrow("Kafka is down");
  expect(written).toEqual([]);

  await write({ shards, catalog: { noteWritten: async (ids) => void noted.push(...ids) } }, deltas());
  expect([noted, written]).toEqual([["filled"], [0, 1]]);
});
