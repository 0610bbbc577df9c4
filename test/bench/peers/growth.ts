// What an event costs sketchd with ten times the events, and with ten times the groups.
import { interleave } from "../measure.ts";
import { PAGES } from "../workload.ts";
import { logged, medianOf, USAGE_HEAD, usageCells } from "./meter.ts";
import type { Context, Result, Row } from "./section.ts";
import { runSketchd } from "./sketchd.ts";
import { deleteTopics, mainTopics, produceViews, warmUpTopics } from "./topics.ts";

export async function growth(context: Context): Promise<Result> {
  const [{ none: usual }, { none: warmUp }] = [await mainTopics(context), await warmUpTopics(context)];
  const { none: fewer } = await produceViews(context, { events: Math.round(usual.events / 10) }, ["none"]);
  const { none: wider } = await produceViews(context, { events: usual.events, pages: 10 * PAGES }, ["none"]);
  const runs = await interleave(context.rounds, {
    fewer: async () => logged("a tenth of the events", await runSketchd(context, fewer, warmUp)),
    usual: async () => logged("the workload", await runSketchd(context, usual, warmUp)),
    wider: async () => logged("ten times the pages", await runSketchd(context, wider, warmUp)),
  });
  for (const { name } of [fewer, wider]) await deleteTopics(context, name);

  const rowOf = (what: string, atMost: number, larger, smaller): Row => ({
    measure: `Ten times the ${what}`,
    unit: "CPU ns an event",
    sketchd: medianOf(larger, ({ ns }) => ns),
    peer: { name: `a tenth of the ${what}`, figure: medianOf(smaller, ({ ns }) => ns) },
    target: { atMost },
  });
  return {
    rows: [rowOf("events", 1.5, runs.usual, runs.fewer), rowOf("groups", 1.3, runs.wider, runs.usual)],
    tables: [
      {
        caption: "Growth: one worker and one merger, uncompressed.",
        head: ["Events", "Pages", ...USAGE_HEAD],
        rows: [
          [fewer.events, PAGES, ...usageCells(runs.fewer)],
          [usual.events, PAGES, ...usageCells(runs.usual)],
          [wider.events, 10 * PAGES, ...usageCells(runs.wider)],
        ],
      },
    ],
  };
}
