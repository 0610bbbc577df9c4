// An answer that is no JSON document says in headers how fresh and how complete it is.
import type { FastifyReply } from "fastify";
import type { Freshness } from "../answers.ts";

export const FRESHNESS_HEADERS =
  "The headers `Sketchd-Complete`, `Sketchd-Gaps`, `Sketchd-As-Of` and `Sketchd-Peers` hold those fields of a count, and `Sketchd-Gap-Offsets` and `Sketchd-Gap-Noticed-At` hold `gap`.";

export function setFreshnessHeaders(
  reply: FastifyReply,
  { complete, gaps, asOf, peers, gap }: Freshness,
): void {
  reply.headers({ "sketchd-complete": String(complete), "sketchd-as-of": asOf });
  if (gaps) reply.header("sketchd-gaps", JSON.stringify(gaps));
  if (peers) reply.header("sketchd-peers", JSON.stringify(peers));
  if (gap) reply.headers({ "sketchd-gap-offsets": gap.offsets, "sketchd-gap-noticed-at": gap.noticedAt });
}
