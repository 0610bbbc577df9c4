import { withTimeout } from "@sketchd/async";
import type { pb } from "@sketchd/proto";
import type { QueryOptions } from "../options.ts";
import { report, type Report } from "./report.ts";

/** By the time that the owner's status has failed, reads no longer wait for the owner. */
const READ_TIMEOUT_MS = 500;

interface ShardReport extends Report<pb.ShardStatus> {
  readonly readable?: true;
}

/** Only owners give statuses. If there is none, a read of no keys shows whether a standby answers in its place. */
export async function reportShard({ shards, owners }: QueryOptions, shard: number): Promise<ShardReport> {
  const owned = await report(`shard ${shard}`, shards.status(shard));
  if (owned.value || !owners) return owned;
  return withTimeout(READ_TIMEOUT_MS, "a standby", shards.execute(shard, [])).then(
    () => ({ ...owned, readable: true }),
    () => owned,
  );
}
