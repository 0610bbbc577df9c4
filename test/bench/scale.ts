// State larger than memory: a backlog of visits in which every page has visitors in every hour, through one
// worker and one merger, then a restore from Kafka alone, a backup, and a restore of that under another prefix. Exits 1
// if a process passes 1 GB, a count is wrong, or either command takes longer than the restore from Kafka.
// Usage: tsx test/bench/scale.ts [PAGESxHOURS...]
import assert from "node:assert/strict";
import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { apiAt, configFile, tempDir, uniqueName, until } from "../support/index.ts";
import { hourlyVisits, SETTINGS } from "./hourly-visits.ts";
import {
  cpuSeconds,
  diskMb,
  measureCommand,
  peakResidentMb,
  resetPeak,
  secondsFor,
  untilIdle,
  withInstallation,
} from "./installation.ts";

const CASES = process.argv.length > 2 ? process.argv.slice(2) : ["10000x72", "10000x720", "1000000x1"];
const TIMEOUT_MS = 20 * 60_000;
/** The default follows the machine's memory. */
const BUDGET = ["--memory", "768MB"];

const row = (cells: unknown[]) => `| ${cells.join(" | ")} |`;
const backupRows: string[] = [];

async function measure(pages: number, hours: number): Promise<void> {
  const { events, lines, check } = hourlyVisits(pages, hours);
  await withInstallation(SETTINGS, lines(), async (start, _source, config) => {
    const [merger, query] = await Promise.all([start("merger", BUDGET), start("query")]);
    const api = apiAt(query.url);
    const worker = await start("worker");
    const ingest = await secondsFor(() => api.caughtUp(TIMEOUT_MS));
    const rollups = await secondsFor(() => untilIdle(merger, TIMEOUT_MS));
    const cpu = cpuSeconds(merger) + cpuSeconds(worker);

    const answers = await check(api);
    const [mergerMb, workerMb, disk] = [
      peakResidentMb(merger),
      peakResidentMb(worker),
      diskMb(merger.dataDir),
    ];

    await merger.stop();
    const restorer = await start("merger", BUDGET);
    const untilServed = (asked: typeof api, by: { url: string }) => {
      const isServed = async () =>
        (await asked.status()).shards.every(({ owner, error }) => owner === by.url && !error);
      return secondsFor(() => until(isServed, "the restore", TIMEOUT_MS));
    };
    const restore = await untilServed(api, restorer);
    await api.caughtUp();
    assert.deepEqual(await check(api), answers);

    const resident = [workerMb, mergerMb, peakResidentMb(restorer)];
    console.log(
      row([pages, hours, pages * hours, events, ingest, rollups, cpu.toFixed(1), disk, restore, ...resident]),
    );

    await untilIdle(restorer, TIMEOUT_MS);
    for (const each of [restorer, query]) resetPeak(each);
    const folder = tempDir();
    const file = join(folder, "backup");
    const backup = await measureCommand(["backup", file, "--url", query.url]);
    const fileMb = Math.round(statSync(file).size / 1e6);
    const backupPeaks = [backup.peakMb, peakResidentMb(query), peakResidentMb(restorer)];
    await Promise.all([worker, query, restorer].map((each) => each.kill()));

    const moved = { ...config, kafka: { ...config.kafka, prefix: uniqueName("sketchd") } };
    const fill = await measureCommand(["restore", file, "--config", configFile(moved), ...BUDGET]);
    rmSync(folder, { recursive: true });
    const movedApi = apiAt((await start("query", [], moved)).url);
    const movedMerger = await start("merger", BUDGET, moved);
    const firstStart = await untilServed(movedApi, movedMerger);
    await start("worker", [], moved);
    await movedApi.caughtUp(TIMEOUT_MS);
    assert.deepEqual(await check(movedApi), answers);
    await untilIdle(movedMerger, TIMEOUT_MS);

    const restorePeaks = [fill.peakMb, peakResidentMb(movedMerger)];
    const times = [restore, backup.seconds, fill.seconds, firstStart];
    backupRows.push(row([pages * hours, fileMb, ...times, backupPeaks.join(", "), restorePeaks.join(", ")]));
    if (Math.max(...resident, ...backupPeaks, ...restorePeaks) >= 1000) process.exitCode = 1;
    if (Math.max(backup.seconds, fill.seconds) > restore) process.exitCode = 1;
  });
}

console.log(
  "| Pages | Hours | Cells | Events | Ingest s | Rollups s | CPU s | Disk MB | Restore s | Worker MB | Merger MB | Restorer MB |",
);
for (const each of CASES) await measure(...(each.split("x").map(Number) as [number, number]));
console.log(
  "\n| Cells | File MB | Restore from Kafka s | Backup s | Restore command s | First start s | Backup MB: command, query, merger | Restore MB: command, merger |",
);
console.log(backupRows.join("\n"));
