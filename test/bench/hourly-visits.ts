// A workload of many small cells: every page has visitors in every hour, and no visitor comes twice.
import assert from "node:assert/strict";
import { Hll } from "@sketchd/sketch";
import type { apiAt } from "../support/index.ts";
import { HOUR_MS } from "./workload.ts";

const START_MS = Date.parse("2026-01-01T00:00:00Z");

export const SETTINGS = {
  sources: { clicks: { time: "ts" } },
  sketches: { visitors: { source: "clicks", type: "hll", key: "user", by: ["page"], window: "1h" } },
};

const visitsTo = (page: number) => 1 + Math.floor(500 / page);

export function hourlyVisits(pages: number, hours: number) {
  let events = 0;
  for (let page = 1; page <= pages; page++) events += hours * visitsTo(page);

  /** Yields the events as NDJSON. */
  function* lines(): Generator<Buffer> {
    for (let hour = 0, user = 0; hour < hours; hour++) {
      for (let page = 1, text = ""; page <= pages; page++) {
        for (let visit = 0; visit < visitsTo(page); visit++)
          text += `{"ts":${START_MS + hour * HOUR_MS},"user":${user++},"page":"/p/${page}"}\n`;
        if (page % 1000 > 0 && page < pages) continue;
        yield Buffer.from(text);
        text = "";
      }
    }
  }

  /** Throws if a count is wrong. Returns answers that every correct installation gives alike. */
  async function check(api: ReturnType<typeof apiAt>) {
    const countsOf = async (query: string) =>
      (await api.count("visitors", query)).rows.map(({ group, count }) => [group?.page, count]);
    const hourly = await countsOf(`where.page=/p/${pages}&step=1h`);
    assert.deepEqual(
      hourly.map(([, count]) => count),
      Array(hours).fill(visitsTo(pages)),
    );
    const top = await countsOf(`by=page&top=3&to=${START_MS + 24 * HOUR_MS}`);
    assert.deepEqual(
      top.map(([page]) => page),
      ["/p/1", "/p/2", "/p/3"],
    );
    const exported = await api.export("visitors");
    assert.ok(Math.abs(Hll.fromRedis(exported).estimate().count / events - 1) < 0.025);
    const eachPage = await countsOf(`by=page&top=${Math.min(pages, 10_000)}`);
    return { top, exported, eachPage };
  }

  return { events, lines, check };
}
