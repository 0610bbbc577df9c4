// What a dedupe stage's routers and forwarders commit to their groups. Query processes get its status from these.
import { pb } from "@sketchd/proto";
import { fromMetadata } from "../format.ts";

/** A shard that has an owner reports at least this often. */
export const REPORT_INTERVAL_MS = 5000;

export function decodeRouterCommit(metadata: string): pb.RouterCommit {
  return fromMetadata(pb.RouterCommit, metadata, "a router's commit");
}

export function decodeForwarderCommit(metadata: string): pb.ForwarderCommit {
  return fromMetadata(pb.ForwarderCommit, metadata, "a forwarder's commit");
}

/** The advice for a stage whose ids are gone. */
export const START_ANOTHER_STAGE =
  "it can't tell what it has forwarded; give it another name and output, and it will read its source from the start";

/** Why a stage's output lacks events, or is likely to. Shards store these names, so they never change. */
export const LOSS_CAUSES = {
  deleted: "Kafka deleted unread events",
  recreated: "the source was deleted and created again, perhaps with events unread",
  removed: "a topic was deleted or taken out of the source, perhaps with events unread",
} as const;

export type LossCause = keyof typeof LOSS_CAUSES;
