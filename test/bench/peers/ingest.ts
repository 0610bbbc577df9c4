// Standalone ingest over HTTP, up to a durable answer, beside JSON.parse alone.
import { interleave, median } from "../measure.ts";
import { withPosting } from "./posting.ts";
import type { Context, Result, Row } from "./section.ts";

const EVENTS = 2_000_000;

export async function ingest({ scale, rounds }: Context): Promise<Result> {
  const count = Math.round(EVENTS * scale);
  const speedOf = (ns: number[]) => (count * 1e9) / median(ns);
  const rows: Row[] = [];
  for (const perPost of [100_000, 10_000]) {
    // An extra first round warms up both contenders.
    const { parse, post } = await withPosting({ count, perPost, rounds: rounds + 1 }, (contenders) =>
      interleave(rounds + 1, contenders),
    );
    rows.push({
      measure: `Standalone, posts of ${perPost.toLocaleString("en")}`,
      unit: "events a CPU second",
      sketchd: speedOf(post.slice(1)),
      peer: { name: "`JSON.parse` alone", figure: speedOf(parse.slice(1)) },
      target: { atLeast: 1.5 },
    });
  }
  return { rows };
}
