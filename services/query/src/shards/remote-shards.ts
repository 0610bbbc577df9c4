import { retry, singleFlight, withTimeout } from "@sketchd/async";
import {
  FORMAT_VERSION,
  hasCode,
  isWrite,
  messageOf,
  type Owners,
  type Shards,
  SketchdError,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { type Credentials, MergerClient, NO_BODY, QUICK_REPLY_MS, type ShardCall } from "./merger-client.ts";

/** Long enough for an orderly handover of a shard to another merger. */
const RETRY = { withinMs: 2000, backoffMs: { first: 100, longest: 100 } };
const DELTAS_PER_CALL = 16;

interface Options extends Credentials {
  /** The merger of this process, if it has one. Its shards are read directly, without HTTP. */
  readonly local?: Pick<Shards, "select"> & { serves(shard: number): boolean };
}

/** Routes each call to the merger that owns its shard, and follows shards as they move. */
export function remoteShards(owners: Owners, options: Options = {}): Shards & { close(): Promise<void> } {
  const client = new MergerClient(options);
  let urls: ReadonlyMap<number, string> = new Map();
  const lookUpOwners = singleFlight(async () => void (urls = await owners.locate()));

  /** Calls the last known owner. If that fails, looks the owner up, and calls a new one without a pause. */
  async function attempt(
    call: ShardCall,
    { isBatched = false, mayRedirect = true } = {},
  ): Promise<Uint8Array> {
    const owner = urls.get(call.shard);
    let reason = "no merger owns it";
    try {
      if (owner) return await (isBatched ? client.selectBatched(owner, call) : client.send(owner, call));
    } catch (error) {
      // The merger may be hung, and then the next call should go to its successor.
      if (hasCode(error, "uncertain")) lookUpOwners().catch(() => undefined);
      if (!(error instanceof SketchdError && error.canRetry)) throw error;
      reason = `${owner}: ${error.message}`;
    }
    await withTimeout(QUICK_REPLY_MS, "Kafka", lookUpOwners()).catch((error: unknown) => {
      reason += `, and its owner can't be looked up: ${messageOf(error)}`;
    });
    // Not left to `retry`: finding out that a former owner hangs can use up all of its time.
    if (mayRedirect && urls.get(call.shard) !== owner) return attempt(call, { mayRedirect: !owner });
    throw new SketchdError("unavailable", `shard ${call.shard} is unavailable: ${reason}`);
  }

  /** Only the first attempt is batched, so that a batch that fails is retried call by call. */
  function send(call: ShardCall, mayBatch = false): Promise<Uint8Array> {
    let attempts = 0;
    return retry(() => attempt(call, { isBatched: mayBatch && attempts++ === 0 }), RETRY);
  }

  return {
    async select(shard, selection, isBrief) {
      try {
        if (options.local?.serves(shard)) return await options.local.select(shard, selection);
      } catch (error) {
        // The shard may be moving, which the remote call waits out.
        if (!hasCode(error, "unavailable")) throw error;
      }
      const body = pb.Selection.encode(selection).finish();
      return pb.ShardResult.decode(await send({ shard, method: "select", body }, isBrief));
    },
    async union(shard, deltas) {
      for (let start = 0; start < deltas.length; start += DELTAS_PER_CALL) {
        const body = pb.Write.encode({ deltas: deltas.slice(start, start + DELTAS_PER_CALL) }).finish();
        await send({ shard, method: "union", body });
      }
    },
    async execute(shard, commands) {
      const body = pb.KeyRequest.encode({ version: FORMAT_VERSION, commands: [...commands] }).finish();
      const response = await send({ shard, method: "execute", body, atMostOnce: commands.some(isWrite) });
      return pb.KeyResponse.decode(response).replies as pb.KeyReply[];
    },
    // No retries: a status should report an outage, not wait for its end.
    status: async (shard) => pb.ShardStatus.decode(await attempt({ shard, method: "status", body: NO_BODY })),
    close: () => client.close(),
  };
}
