// Finds the parts of a status that need an operator's attention.
import type { Dated, ShownGap, StatusAnswer } from "../data/api.ts";
import { formatAge } from "../format.ts";
import { describeDeleted, describeGap, isBehind } from "../freshness.tsx";
import type { Tone } from "../panel.tsx";
import { dedupeFindings } from "./dedupe.tsx";

export interface Finding {
  readonly tone: Tone;
  readonly subject: string;
  readonly text: string;
}

export function findingsOf(status: Dated<StatusAnswer>, zone: string): Finding[] {
  const { stalls = [], sources, sketches, redisKeys, peers, outputs = {}, shards, answeredAt } = status;
  const findings: Finding[] = [];
  const add = (tone: Tone, subject: string, text: string | undefined): void => {
    if (text) findings.push({ tone, subject, text });
  };
  const describe = (gap: ShownGap): string => describeGap(gap, zone);
  const lateness = (asOf: string | null, never: string): string | undefined => {
    if (asOf === null) return never;
    const age = formatAge(answeredAt - Date.parse(asOf));
    return isBehind(asOf, answeredAt) ? `is behind: it was last complete ${age}` : undefined;
  };

  const unowned = shards.filter(({ error }) => error);
  const down = unowned.filter(({ readable }) => !readable);
  add("bad", `${down.length} of ${shards.length} shards down`, down[0]?.error);
  const readOnly = unowned.filter(({ readable }) => readable);
  const failover =
    readOnly[0] && `Standbys answer their questions, but they take no writes: ${readOnly[0].error}`;
  add("warn", `${readOnly.length} of ${shards.length} shards read-only`, failover);
  for (const { process, problem } of stalls) add("bad", `Process ${process} is stalled`, problem);
  for (const [name, { error, warning }] of Object.entries(sources)) {
    add("bad", `Source ${name}`, error);
    add("warn", `Source ${name}`, warning);
  }
  for (const [name, { asOf, gap, gaps, warning }] of Object.entries(sketches)) {
    // A shard without its owner makes every sketch's `asOf` null, and has already been reported above.
    if (unowned.length === 0)
      add("warn", `Sketch ${name}`, lateness(asOf, "is still catching up with its topic"));
    const missing = [...gaps.map(describe), ...(gap ? [describeDeleted(gap, zone)] : [])];
    add("warn", `Sketch ${name} lacks events`, missing.join(" "));
    add("warn", `Sketch ${name}`, warning);
  }
  add("bad", "Keys of Redis clients lack writes", redisKeys?.gaps.map(describe).join(" "));
  for (const [name, { asOf, problems }] of Object.entries(peers)) {
    for (const problem of problems) add("bad", `Region ${name}`, problem);
    if (problems.length + unowned.length === 0)
      add("warn", `Region ${name}`, lateness(asOf, "has not been heard from"));
  }
  for (const [name, { problem }] of Object.entries(outputs)) add("bad", `Output ${name}`, problem);
  return [...findings, ...dedupeFindings(status)];
}
