// State larger than memory: a backlog of visits in which every page has visitors in every hour, through one
// worker and one merger, then a restore from Kafka alone. Exits 1 if a process passes 1 GB or a count is wrong.
// Usage: tsx test/bench/scale.ts [PAGESxHOURS...]
import assert from "node:assert/strict";
import { Hll } from "@sketchd/sketch";
import { apiAt, until } from "../support/index.ts";
import {
  cpuSeconds,
  diskMb,
  peakResidentMb,
  secondsFor,
  untilIdle,
  withInstallation,
} from "./installation.ts";

const CASES = process.argv.length > 2 ? process.argv.slice(2) : ["10000x72", "10000x720", "1000000x1"];
const START_MS = Date.parse("2026-01-01T00:00:00Z");
const TIMEOUT_MS = 20 * 60_000;
const SETTINGS = {
  sources: { clicks: { time: "ts" } },
  sketches: { visitors: { source: "clicks", type: "hll", key: "user", by: ["page"], window: "1h" } },
};

const visitsTo = (page: number) => 1 + Math.floor(500 / page);

async function measure(pages: number, hours: number): Promise<void> {
  let users = 0;
  function* visits() {
    for (let hour = 0; hour < hours; hour++) {
      for (let page = 1, lines = ""; page <= pages; page++) {
        for (let visit = 0; visit < visitsTo(page); visit++) {
          lines += `{"ts":${START_MS + hour * 3_600_000},"user":${users++},"page":"/p/${page}"}\n`;
        }
        if (page % 1000 > 0 && page < pages) continue;
        yield lines;
        lines = "";
      }
    }
  }

  await withInstallation(SETTINGS, visits(), async (start) => {
    const [merger, query] = await Promise.all([start("merger"), start("query")]);
    const api = apiAt(query.url);
    const worker = await start("worker");
    const ingest = await secondsFor(() => api.caughtUp(TIMEOUT_MS));
    const rollups = await secondsFor(() => untilIdle(merger, TIMEOUT_MS));
    const cpu = cpuSeconds(merger) + cpuSeconds(worker);

    async function check(): Promise<Buffer> {
      const hourly = await api.count("visitors", `where.page=/p/${pages}&step=1h`);
      assert.deepEqual(
        hourly.rows.map((row) => row.count),
        Array(hours).fill(visitsTo(pages)),
      );
      const { rows } = await api.count("visitors", `by=page&top=3&to=${START_MS + 24 * 3_600_000}`);
      assert.deepEqual(
        rows.map(({ group }) => group.page),
        ["/p/1", "/p/2", "/p/3"],
      );
      // An export reads every cell.
      const exported = await api.export("visitors");
      assert.ok(Math.abs(Hll.fromRedis(exported).estimate().count / users - 1) < 0.025);
      return exported;
    }
    const exported = await check();
    const [mergerMb, workerMb, disk] = [
      peakResidentMb(merger),
      peakResidentMb(worker),
      diskMb(merger.dataDir),
    ];

    await merger.stop();
    const restorer = await start("merger");
    const served = async () =>
      (await api.status()).shards.every(({ owner, error }) => owner === restorer.url && !error);
    const restore = await secondsFor(() => until(served, "the restore", TIMEOUT_MS));
    await api.caughtUp();
    assert.deepEqual(await check(), exported);

    const resident = [workerMb, mergerMb, peakResidentMb(restorer)];
    console.log(
      `| ${[pages, hours, pages * hours, users, ingest, rollups, cpu.toFixed(1), disk, restore, ...resident].join(" | ")} |`,
    );
    if (Math.max(...resident) >= 1000) process.exitCode = 1;
  });
}

console.log(
  "| Pages | Hours | Cells | Events | Ingest s | Rollups s | CPU s | Disk MB | Restore s | Worker MB | Merger MB | Restorer MB |",
);
for (const each of CASES) await measure(...(each.split("x").map(Number) as [number, number]));
