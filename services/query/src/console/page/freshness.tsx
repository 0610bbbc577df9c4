import type { VNode } from "preact";
import type { Dated, Freshness } from "./data/api.ts";
import { formatAge, formatNumber, formatTime } from "./format.ts";
import { Notice } from "./panel.tsx";

/** A healthy pipeline is a second or so behind. */
const BEHIND_MS = 15_000;

export function isBehind(asOf: string | null, now: number): boolean {
  return asOf === null || now - Date.parse(asOf) > BEHIND_MS;
}

export function describeGap({ offsets, noticedAt }: NonNullable<Freshness["gap"]>): string {
  return `Kafka deleted ${formatNumber(offsets)} offsets before they were read (noticed ${formatTime(noticedAt)} UTC).`;
}

/** Whatever keeps an answer from being whole and current. */
export function Caveats({
  answer: { asOf, peers = {}, gap, answeredAt },
}: {
  answer: Dated<Freshness>;
}): VNode {
  const since = (time: string): string =>
    `Events after ${formatTime(time)} UTC (${formatAge(answeredAt - Date.parse(time))}) may be left out.`;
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
      {gap && (
        <Notice tone="warn" title="Events are missing">
          {describeGap(gap)}
        </Notice>
      )}
    </>
  );
}
