import type { VNode } from "preact";
import type { Dated, Freshness, ShownGap } from "./data/api.ts";
import { formatAge, formatCovered, formatNumber, formatTime } from "./format.ts";
import { Notice } from "./panel.tsx";

/** A healthy pipeline is a second or so behind. */
const BEHIND_MS = 15_000;

const CAUSES: Record<string, string> = {
  before_start: "Kafka had deleted them before the sketch first read its topic",
  deleted: "Kafka deleted them before they were read",
  recreated: "the source was deleted and created again",
  expired: "they have expired",
  peer_retention: "that region had let them expire",
  state_lost: "one of sketchd's own topics lost records",
  restored: "sketchd was restored from a backup that began before them",
};

export function isBehind(asOf: string | null, now: number): boolean {
  return asOf === null || now - Date.parse(asOf) > BEHIND_MS;
}

export function describeDeleted({ offsets, noticedAt }: NonNullable<Freshness["gap"]>, zone: string): string {
  return `Kafka deleted ${formatNumber(offsets)} offsets before they were read (noticed ${formatTime(noticedAt, zone)}).`;
}

export function describeGap({ from, to, cause, region }: ShownGap, zone: string): string {
  const when = `${from ? "From " : ""}${formatCovered({ from, to }, zone)}`;
  return `${when}${region ? `, in region ${region}` : ""}: ${CAUSES[cause] ?? cause}.`;
}

/** Whether events that have happened may not have arrived yet, from the source or from a peer. */
export function isLate({ asOf, peers = {}, answeredAt }: Dated<Freshness>): boolean {
  return [asOf, ...Object.values(peers)].some((time) => isBehind(time, answeredAt));
}

/** Notices of everything that makes an answer incomplete or out of date. */
export function Caveats({ answer, zone }: { answer: Dated<Freshness>; zone: string }): VNode {
  const { asOf, peers = {}, gap, gaps = [], complete, answeredAt } = answer;
  const since = (time: string): string =>
    `Events after ${formatTime(time, zone)} (${formatAge(answeredAt - Date.parse(time))}) may be left out.`;
  return (
    <>
      {isBehind(asOf, answeredAt) && (
        <Notice tone="warn" title="Behind its source">
          {since(asOf)}
        </Notice>
      )}
      {Object.entries(peers)
        .filter(([, time]) => isBehind(time, answeredAt))
        .map(([name, time]) => (
          <Notice key={name} tone="warn" title={`Behind region ${name}`}>
            {time ? since(time) : "None of its events is known to be included."}
          </Notice>
        ))}
      {gaps.length > 0 && (
        <Notice tone="warn" title="Events are missing">
          {gaps.map((each) => describeGap(each, zone)).join(" ")}
        </Notice>
      )}
      {gap && (
        <p class="aside">
          {describeDeleted(gap, zone)} {complete && "They are outside this range."}
        </p>
      )}
    </>
  );
}
