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
