// Runs one output on a real standalone merger, whose coverage a test may override, and a topic in memory.
import { batchOfCell, Catalog, encodeDeltas, encodeGroup, type KeyedRecord } from "@sketchd/core";
import { runOutputs } from "@sketchd/query";
import { parseConfig } from "@sketchd/runtime";
import { Hll } from "@sketchd/sketch";
import { Registry } from "prom-client";
import { stringify } from "yaml";
import { withLocalMerger } from "../../services/cli/src/server/local-merger.ts";
import { openStandalone } from "../../services/cli/src/server/standalone-backend.ts";
import { tempDir, until } from "../support/index.ts";

export const HOUR_MS = 3_600_000;
/** The start of an hour of the day before yesterday. */
export const hour = (
  (first) => (number: number) =>
    (first + number) * HOUR_MS
)(Math.floor(Date.now() / HOUR_MS) - 48);

function memoryTopic() {
  const topic = {
    records: [] as KeyedRecord[],
    metadata: undefined as string | undefined,
    run: (work, signal) => work({ signal, held: () => true }),
    identify: async () => "topic",
    openWriter: async () => ({ write: async (records) => void topic.records.push(...records), close() {} }),
    async *readSince() {
      yield [...topic.records];
    },
    commit: async (_lease, metadata) => void (topic.metadata = metadata),
    committed: async () => topic.metadata,
  };
  return topic;
}

export async function withOutput(output: object, test: (rig) => Promise<void>, peers: string[] = []) {
  const settings = {
    kafka: { brokers: ["127.0.0.1:1"], shards: 1 },
    sources: { clicks: {} },
    sketches: { visitors: { source: "clicks", type: "hll", key: "user", by: ["page"], window: "1h" } },
    outputs: { out: { sketch: "visitors", topic: "rows", ...output } },
  };
  const config = parseConfig(stringify(settings), "sketchd.yaml");
  const lines: string[] = [];
  const note = ({ reason = "" }, message: string) => void lines.push(`${message} ${reason}`);
  const log = { debug() {}, info: note, warn: note, error: note };
  const [{ signal }, closers] = [new AbortController(), []];
  const backend = await openStandalone(config, tempDir(), log, {
    signal,
    defer: (close) => closers.push(close),
  });
  // Kafka keeps the deltas for a day after their checkpoint.
  backend.deltas = { ...backend.deltas, release: async () => {} };
  const catalog = new Catalog(backend.catalog, backend.deltas);
  const [{ layout, outputs }, sketches] = [config, await catalog.declare(config, signal)];
  const shared = { layout, sketches, catalog, log };

  await withLocalMerger(backend, { ...shared, registry: new Registry() }, signal, async (merger) => {
    await until(() => merger.state === "serving", "the merger");
    let running: { stop: AbortController; done: Promise<void> } | undefined;
    const rig = {
      topic: memoryTopic(),
      deltas: { ...backend.deltas },
      /** Replaces fields of every result, such as `asOf` and `gaps`. */
      coverage: {},
      afterSelect: async (_selection) => {},
      logs: (text: string) =>
        until(() => lines.some((line) => line.includes(text)), `the line "${text}"`, 20_000),

      async add(page: string, users: string, time: number) {
        const state = new Hll();
        for (const user of users) state.add(user);
        const cells = [batchOfCell(time - (time % HOUR_MS), encodeGroup([page]), state.encode())];
        await merger.union(0, encodeDeltas([{ id: sketches[0].id, type: "hll", cells }]));
      },

      async remove(page: string) {
        const cells = {
          sketchId: sketches[0].id,
          from: -Infinity,
          to: Infinity,
          filters: [{ values: [page] }],
        };
        const { number } = await catalog.addDeletion(
          { id: page, ...cells, madeAt: 0, sourceEnds: [] },
          signal,
        );
        await until(async () => (await merger.status(0)).lastDeletion >= number, "the deletion");
      },

      /** `changes` replace settings of the output. */
      start(changes = {}) {
        async function select(shard, selection) {
          const result = Object.assign(await merger.select(shard, selection), rig.coverage);
          await rig.afterSelect(selection);
          return result;
        }
        const options = {
          ...{ ...shared, layout: { ...layout, peers }, registry: new Registry(), destination: "" },
          outputs: [{ ...outputs[0], ...changes }],
          shards: { select, status: (shard) => merger.status(shard) },
          deltas: rig.deltas,
          outputTopics: new Map([["out", rig.topic]]),
        };
        const stop = new AbortController();
        running = { stop, done: runOutputs(options, stop.signal) };
      },

      async stop() {
        running?.stop.abort();
        await running?.done;
      },

      /** Each record as `page hour: count`, with a `?` if it is incomplete. */
      sent: () =>
        rig.topic.records.map(({ key, value }) => {
          const [{ group, start }, row] = [JSON.parse(key), value && JSON.parse(value)];
          const name = [
            group.page ?? "all",
            ...(start ? [(Date.parse(start) - hour(0)) / HOUR_MS] : []),
          ].join(" ");
          return `${name}: ${row ? `${row.count}${row.complete ? "" : "?"}` : "gone"}`;
        }),

      /** Waits for as many records as are expected after those of the last call, and compares them. */
      async expectNext(...expected: string[]) {
        await until(() => rig.topic.records.length >= seen + expected.length, "records", 20_000).catch(
          () => {},
        );
        expect(rig.sent().slice(seen)).toEqual(expected);
        seen += expected.length;
      },
    };
    let seen = 0;
    await test(rig).finally(() => rig.stop());
  }).finally(() => Promise.all(closers.map((close) => close())));
}
