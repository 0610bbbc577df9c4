// The dedupe stages' part of `sketchd status`.
import type { StatusAnswer } from "@sketchd/query";
import { table } from "./text.ts";

type Stages = StatusAnswer["dedupe"];

export function dedupeTables(stages: Stages = {}): string[] {
  const counters = ["forwarded", "duplicate", "idless", "lost", "ids"] as const;
  const rows = Object.entries(stages).map(([name, stage]) => [
    name,
    stage.lag,
    stage.routedLag,
    ...counters.map((counter) => stage[counter]),
  ]);
  return rows.length > 0 ? [table(["dedupe", "lag", "routed lag", ...counters], rows)] : [];
}

export function dedupeProblems(stages: Stages = {}): string[] {
  return Object.entries(stages).flatMap(([name, { problems, lastLoss }]) =>
    [...problems, ...(lastLoss ? [`${lastLoss.detail} (noticed ${lastLoss.noticedAt})`] : [])].map(
      (problem) => `dedupe ${name}: ${problem}`,
    ),
  );
}
