// What one dedupe process needs: memory with many ids held, before and after a rebuild from Kafka, and disk while
// ids expire. Exits 1 on a missed target.
// Usage: tsx test/bench/dedupe.ts [--ids 20000000] [--per-within 300000] [--withins 12]; a size of 0 skips its case
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { parseArgs } from "node:util";
import { apiAt, connectTopics, type Sketchd } from "../support/index.ts";
import { cpuSeconds, diskMb, peakResidentMb, report, secondsFor, withInstallation } from "./installation.ts";
import { asNdjson } from "./workload.ts";

const RESIDENT_MB_MAX = 1000;
/** The limit on the peak disk use in the run's last third, over the peak before it. With nothing freed it is 1.5. */
const DISK_GROWTH_MAX = 1.2;
const STEPS_PER_WITHIN = 4;
const COPIES = 10_000;
/** Ids expire by the wall clock too, so the disk is measured in real time. */
const SHORT_WITHIN_MS = 15_000;
const STALL_MS = 300_000;
const POLL_MS = 250;

const settingsOf = (within: string) => ({
  sources: { clicks: {} },
  dedupe: { clicks: { source: "clicks", key: "id", within, order: false, output: "unique" } },
});

function eventAt(index: number): string {
  const hex = createHash("md5").update(`${index}`).digest("hex");
  return `{"id":"${hex.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-")}"}`;
}

function* events(from: number, to: number, step = 1): Generator<string> {
  for (let index = from; index < to; index += step) yield eventAt(index);
}

const idsHeld = ({ url }: Sketchd) => apiAt(url).metric('sketchd_dedupe_ids{dedupe="clicks"}');

async function outcomes({ url }: Sketchd) {
  const countOf = async (outcome: string) =>
    (await apiAt(url).metric(`sketchd_dedupe_events_total{dedupe="clicks",outcome="${outcome}"}`)) || 0;
  return { forwarded: await countOf("forwarded"), duplicate: await countOf("duplicate") };
}

/** Waits for a number to reach `target`. Polls slowly, since each poll costs CPU time, and fails only on a stall. */
async function reach(what: string, target: number, read: () => Promise<number>): Promise<void> {
  let [last, changedAt] = [0, performance.now()];
  while (last < target) {
    await setTimeout(POLL_MS);
    const now = (await read()) || 0;
    if (now !== last) [last, changedAt] = [now, performance.now()];
    assert(performance.now() - changedAt < STALL_MS, `${what} stand at ${last} of ${target}`);
  }
}

function processed(dedupe: Sketchd, count: number): Promise<void> {
  return reach("the events", count, async () => {
    const { forwarded, duplicate } = await outcomes(dedupe);
    return forwarded + duplicate;
  });
}

async function measureMemory(ids: number): Promise<void> {
  const backlog = asNdjson(events(0, ids), 10_000);
  await withInstallation(settingsOf("1d"), backlog, async (start, { brokers, topic }) => {
    const first = await start("dedupe");
    const seconds = await secondsFor(() => processed(first, ids));
    assert.deepEqual(await outcomes(first), { forwarded: ids, duplicate: 0 });
    assert.equal(await idsHeld(first), ids);
    const micros = ((cpuSeconds(first) / ids) * 1e6).toFixed(1);
    console.log(
      `${ids} ids in ${seconds} s: ${micros} µs of CPU an event, ${diskMb(first.dataDir)} MB on disk`,
    );
    report("peak resident memory", peakResidentMb(first), "MB", RESIDENT_MB_MAX);
    assert.equal(await first.stop(), 0);

    const second = await start("dedupe");
    const rebuilt = await secondsFor(() => reach("the ids", ids, () => idsHeld(second)));
    console.log(`rebuilt on an empty disk in ${rebuilt} s, with ${cpuSeconds(second)} s of CPU`);
    const copies = [...events(0, ids, Math.ceil(ids / COPIES))];
    const topics = await connectTopics(brokers);
    const messages = [...copies, eventAt(ids)].map((value) => ({ value }));
    await topics.send(topic, messages).finally(topics.close);
    await processed(second, messages.length);
    assert.deepEqual(await outcomes(second), { forwarded: 1, duplicate: copies.length });
    console.log(`it then dropped ${copies.length} copies, and forwarded a new event`);
    report("peak resident memory", peakResidentMb(second), "MB", RESIDENT_MB_MAX);
  });
}

async function measureDisk(perWithin: number, withins: number): Promise<void> {
  await withInstallation(settingsOf(`${SHORT_WITHIN_MS / 1000}s`), [], async (start, { brokers, topic }) => {
    const dedupe = await start("dedupe");
    const topics = await connectTopics(brokers);
    const startMs = Date.now();
    const peaks: number[] = [];
    let sent = 0;
    for (let within = 1; within <= withins; within++) {
      const sizes: number[] = [];
      while (sizes.length < STEPS_PER_WITHIN) {
        await setTimeout(Math.max(0, startMs + (sent / perWithin) * SHORT_WITHIN_MS - Date.now()));
        const messages = Array.from(events(sent, sent + perWithin / STEPS_PER_WITHIN), (value) => ({
          value,
        }));
        sent += messages.length;
        await topics.send(topic, messages);
        await processed(dedupe, sent);
        sizes.push(diskMb(dedupe.dataDir));
      }
      peaks.push(Math.max(...sizes));
      console.log(`${within} x within: ${await idsHeld(dedupe)} ids held; MB on disk: ${sizes.join(" ")}`);
    }
    await topics.close();
    assert.deepEqual(await outcomes(dedupe), { forwarded: sent, duplicate: 0 });

    const third = Math.floor(withins / 3);
    const growth = Math.max(...peaks.slice(-third)) / Math.max(...peaks.slice(0, -third));
    report(
      "the last third's peak on disk",
      Number(growth.toFixed(2)),
      "times the peak before it",
      DISK_GROWTH_MAX,
    );
    report("peak resident memory", peakResidentMb(dedupe), "MB", RESIDENT_MB_MAX);
  });
}

const { values } = parseArgs({
  options: {
    ids: { type: "string", default: "20000000" },
    "per-within": { type: "string", default: "300000" },
    withins: { type: "string", default: "12" },
  },
});
const [ids, perWithin, withins] = [values.ids, values["per-within"], values.withins].map(Number);
if (![ids, perWithin, withins].every((size) => Number.isInteger(size) && size >= 0) || withins < 6) {
  console.error("Usage: npm run bench:dedupe -- [--ids COUNT] [--per-within COUNT] [--withins 6_OR_MORE]");
  process.exit(2);
}
if (ids > 0) await measureMemory(ids);
if (perWithin > 0) await measureDisk(perWithin, withins);
