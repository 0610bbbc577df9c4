// How long shards are unavailable when their merger stops. The merger that takes over has never seen them, so it
// restores them all from Kafka. Exits 1 on a missed target.
// Usage: tsx test/bench/recovery.ts
import assert from "node:assert/strict";
import { apiAt, until } from "../support/index.ts";
import { diskMb, report, secondsFor, untilIdle, withInstallation } from "./installation.ts";
import { asNdjson, CONFIG, events } from "./workload.ts";

const EVENTS = 4_000_000;
const SKETCHES = { ...CONFIG.sketches, seen: { ...CONFIG.sketches.seen, capacity: 70_000_000 } };

await withInstallation({ ...CONFIG, sketches: SKETCHES }, asNdjson(events(EVENTS), 10_000), async (start) => {
  const [, query] = await Promise.all([start("worker"), start("query")]);
  let merger = await start("merger");
  const api = apiAt(query.url);
  await api.caughtUp(300_000);
  const exported = await api.export("visitors");
  const shards = async () => (await api.status()).shards;
  await untilIdle(merger, 300_000);
  console.log(`state: ${diskMb(merger.dataDir)} MB on disk`);

  for (const [how, limit] of [
    ["stop", 5],
    ["kill", 20],
  ] as const) {
    const next = await start("merger");
    const servedBy = (all, { url }) => all.filter(({ owner, error }) => owner === url && !error);
    const leaving = await until(async () => {
      const all = await shards();
      return (
        servedBy(all, next).length === all.length / 2 &&
        servedBy(all, merger).length === all.length / 2 &&
        servedBy(all, merger)
      );
    }, "both mergers to serve");
    const downtime = await secondsFor(async () => {
      await merger[how]();
      await until(async () => servedBy(await shards(), next).length === 2 * leaving.length, "the hand-over");
    });
    report(`${how}, with ${leaving.length} shards to hand over`, downtime, "s", limit);
    assert.deepEqual(await api.export("visitors"), exported);
    merger = next;
  }
});
