// A filter that is several times as large as its merger's memory. Exits 1 on a missed target.
// Usage: tsx test/bench/filters/paging.ts [MILLIONS_OF_IDS...]
import { setTimeout as sleep } from "node:timers/promises";
import { apiAt, until } from "../../support/index.ts";
import {
  cpuSeconds,
  diskMb,
  peakResidentMb,
  secondsFor,
  untilIdle,
  withInstallation,
} from "../installation.ts";
import { assertHasDay, idsOfDay, lookUpAbsent, WEEKLY } from "./ids.ts";

const MEMORY = ["--memory", "512MB"];
const PEAK_MB_MAX = (1.2 * 512 * 2 ** 20) / 1e6;
const WEEK = [6, 5, 4, 3, 2, 1, 0];
const TIMEOUT_MS = 3_600_000;
const SIZES = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [50, 500];
const FILTERS = { "7 days": WEEKLY, none: { ...WEEKLY, retain: undefined } };

/** Polling as often as tests do would take a part of the two cores. */
const untilEachSecond = (condition: () => Promise<boolean>, what: string) =>
  until(() => sleep(1000).then(condition), what, TIMEOUT_MS);

const COLUMNS = [
  "Windows",
  "Ids, M",
  "Ingest, s",
  "Merger CPU, s",
  "Disk, MB",
  "Bits a key",
  "Most layers",
  "Restore, s",
];
COLUMNS.push("Peak, MB", "Peak in restore, MB", "One key, ms", "Keys a second", "Reported rate");
console.log(`| ${COLUMNS.join(" | ")} |`);

for (const [windows, seen] of Object.entries(FILTERS)) {
  for (const millions of SIZES) {
    const idsPerDay = Math.round((millions * 1e6) / WEEK.length);
    const backlog = (function* () {
      for (const day of WEEK) yield* idsOfDay(day, idsPerDay);
    })();
    await withInstallation(
      { sources: { clicks: { time: "ts" } }, sketches: { seen } },
      backlog,
      async (start) => {
        const [query, merger] = await Promise.all([start("query"), start("merger", MEMORY)]);
        const api = apiAt(query.url);
        const assertWhole = async () => {
          for (const day of WEEK) await assertHasDay(query.url, day, idsPerDay);
        };
        const isCaughtUp = async () => Boolean((await api.status()).sketches.seen.asOf);
        const worker = await start("worker");
        const ingest = await secondsFor(() => untilEachSecond(isCaughtUp, "the backlog"));
        await assertWhole();
        for (let round = 0; round < 3; round++) await untilIdle(merger, TIMEOUT_MS);
        const [cpu, disk] = [Math.round(cpuSeconds(merger)), diskMb(merger.dataDir)];
        const metric = (name: string) => apiAt(merger.url).metric(`sketchd_bloom_${name}{sketch="seen"}`);
        const [bits, layers] = [
          (8 * (await metric("layer_bytes"))) / (millions * 1e6),
          await metric("layers"),
        ];
        const [one, many] = [
          await lookUpAbsent(query.url, 1, 3, 5000),
          await lookUpAbsent(query.url, 1000, 8),
        ];
        const peak = peakResidentMb(merger);
        await Promise.all([merger.stop(), worker.stop()]);

        const next = await start("merger", MEMORY);
        const isServing = async () =>
          (await api.status()).shards.every(({ owner, error }) => owner === next.url && !error);
        const restore = await secondsFor(() => untilEachSecond(isServing, "the restore"));
        await assertWhole();
        const peaks = [peak, peakResidentMb(next)];
        const lookups = [one.ms.toFixed(1), many.keysPerSecond, many.reportedRate.toExponential(1)];
        console.log(
          `| ${[windows, millions, ingest, cpu, disk, bits.toFixed(1), layers, restore, ...peaks, ...lookups].join(" | ")} |`,
        );
        if (Math.max(...peaks) > PEAK_MB_MAX) process.exitCode = 1;
      },
    );
  }
}
