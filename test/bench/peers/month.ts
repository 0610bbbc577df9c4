// What a month of small cells costs, with their checkpoints and rollups, beside the released sketchd.
import assert from "node:assert/strict";
import { apiAt } from "../../support/index.ts";
import { hourlyVisits, SETTINGS } from "../hourly-visits.ts";
import { cpuSeconds, peakResidentMb, untilIdle } from "../installation.ts";
import { RELEASE, releasedProgram } from "./release.ts";
import type { Context, Result } from "./section.ts";
import { eventually, withProcesses } from "./sketchd.ts";
import { deleteTopics, pageIn, produce } from "./topics.ts";

const PAGES = 10_000;
const HOURS = 30 * 24;
const TIMEOUT_MS = 600_000;

export async function month(context: Context): Promise<Result> {
  const released = releasedProgram();
  const visits = hourlyVisits(PAGES, Math.round(HOURS * context.scale));
  const [topic] = await produce(context, visits.lines(), ["lz4"]);
  const settings = { ...SETTINGS, sources: { clicks: { ...SETTINGS.sources.clicks, topic } } };

  /** Measures from the processes' start until the merger has nothing left to do. */
  const run = (program?: string[]) =>
    withProcesses(context, async (_prefix, start) => {
      await pageIn(context, topic);
      const startedAt = Date.now();
      const [query, merger, worker] = await Promise.all(
        ["query", "merger", "worker"].map((role) => start(role, settings, program)),
      );
      const api = apiAt(query.url);
      const isFresh = async () => Date.parse((await api.status()).sketches.visitors.asOf) > startedAt;
      await eventually(isFresh, "asOf to pass the last event");
      await untilIdle(merger, TIMEOUT_MS);
      const cpu = [worker, merger].map(cpuSeconds);
      const figures = [...cpu, peakResidentMb(merger), (Date.now() - startedAt) / 1000];
      return { seconds: cpu[0] + cpu[1], figures, answers: await visits.check(api) };
    });
  const [ours, theirs] = [await run(), await run(released)];
  await deleteTopics(context, topic);
  assert.deepEqual(ours.answers, theirs.answers);

  const name = `sketchd ${RELEASE.version}`;
  return {
    rows: [
      {
        measure: "10,000 pages by hour for 30 days, with rollups",
        unit: "CPU seconds",
        sketchd: ours.seconds,
        peer: { name, figure: theirs.seconds },
        target: { atMost: 0.33 },
      },
    ],
    tables: [
      {
        caption: `A month of small cells: ${visits.events.toLocaleString("en")} events, one worker and one merger, in one round.`,
        head: ["Build", "Worker's CPU s", "Merger's CPU s", "Merger's peak MB", "Wall s"],
        rows: [
          ["sketchd", ...ours.figures],
          [name, ...theirs.figures],
        ],
      },
    ],
  };
}
