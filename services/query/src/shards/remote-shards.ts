import { retry, singleFlight, withTimeout } from "@sketchd/async";
import {
  type BackupRecords,
  FORMAT_VERSION,
  hasCode,
  isWrite,
  LIMITS,
  messageOf,
  type Owners,
  readBackup,
  type Shards,
  SketchdError,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { type Credentials, MergerClient, NO_BODY, type ShardCall } from "./merger-client.ts";
import { type Lane, QUICK_REPLY_MS } from "./merger-pool.ts";
import { WriteBatcher } from "./write-batcher.ts";

/** Long enough for an orderly handover of a shard to another merger. */
const RETRY = { withinMs: 2000, backoffMs: { first: 100, longest: 100 } };
/** A backup is costly to begin again, so it waits through a rebalance. */
const DUMP_RETRY = { withinMs: 30_000, backoffMs: { first: 100, longest: 500 } };
const DELTAS_PER_WRITE = 16;
const KiB = 1024;
/** The merger checks a call's deltas in one go, so each counts for some more than its size. */
const UNION_LIMITS = { bytesMax: 4096 * KiB, bytesOf: (delta: Uint8Array): number => delta.length + 4 * KiB };
/** A shared call fits one record of the log, so each caller's commands stay as atomic as in a call of their own. */
const COMMAND_LIMITS = {
  bytesMax: LIMITS.recordBytes / 2,
  bytesOf: ({ key, data }: pb.KeyCommand): number => key.length + data.length + 128,
};

interface Options extends Credentials {
  /** The merger of this process, if it has one. Its shards are called directly, without HTTP. */
  readonly local?: Shards & { serves(shard: number): boolean };
}

/** Routes each call to the merger that owns its shard, and follows shards as they move. */
export function remoteShards(owners: Owners, options: Options = {}): Shards & { close(): Promise<void> } {
  const client = new MergerClient(options, isOwner);
  let urls: ReadonlyMap<number, string> = new Map();
  const lookUpOwners = singleFlight(async () => {
    const located = [...(await owners.locate())];
    urls = new Map(located.flatMap(([shard, { owner }]) => (owner ? [[shard, owner]] : [])));
    client.keepOnly(new Set(urls.values()));
  });

  async function isOwner(url: string): Promise<boolean> {
    await withTimeout(QUICK_REPLY_MS, "Kafka", lookUpOwners()).catch(() => undefined);
    return [...urls.values()].includes(url);
  }

  /** Calls the last known owner. If that fails, looks the owner up, and calls a new one without a pause. */
  async function attempt<Body>(
    shard: number,
    call: (owner: string) => Promise<Body>,
    mayRedirect = true,
  ): Promise<Body> {
    const owner = urls.get(shard);
    let reason = "no merger owns it";
    try {
      if (owner) return await call(owner);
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
    if (mayRedirect && urls.get(shard) !== owner) return attempt(shard, call, !owner);
    throw new SketchdError("unavailable", `shard ${shard} is unavailable: ${reason}`);
  }

  /** Only the first attempt is batched, so that a batch that fails is retried call by call. */
  function send(call: ShardCall, mayBatch = false): Promise<Uint8Array> {
    let [attempts, queuedMs] = [0, 0];
    const timed = { ...call, onDequeued: (ms: number) => void (queuedMs += ms) };
    // A wait for a connection says nothing about the shard, so it doesn't use up the time for retries.
    const clock = (): number => performance.now() - queuedMs;
    const sendTo = (owner: string): Promise<Uint8Array> =>
      mayBatch && attempts++ === 0 ? client.selectBatched(owner, timed) : client.send(owner, timed);
    return retry(() => attempt(call.shard, sendTo), { ...RETRY, clock });
  }

  /** Only the start is retried, since a second snapshot would not continue the first. */
  async function* dump(shard: number, signal: AbortSignal): BackupRecords {
    const call: ShardCall = { shard, method: "dump", lane: "dump", body: NO_BODY };
    const open = (owner: string): Promise<AsyncIterable<Uint8Array>> => client.stream(owner, call, signal);
    const body = await retry(() => attempt(shard, open), { ...DUMP_RETRY, signal });
    try {
      for await (const record of readBackup(body, "its answer"))
        if (record.content !== "header" && record.content !== "end") yield record;
    } catch (cause) {
      const problem = `the merger of shard ${shard} failed while it was read: ${messageOf(cause)}`;
      throw new SketchdError("unavailable", problem, { cause });
    }
  }

  async function select(shard: number, selection: pb.Selection, lane: Lane): Promise<pb.ShardResult> {
    const body = pb.Selection.encode({ ...selection, onlyIfShort: lane !== "long" }).finish();
    return pb.ShardResult.decode(await send({ shard, method: "select", lane, body }, lane === "brief"));
  }

  async function union(shard: number, deltas: readonly Uint8Array[]): Promise<never[]> {
    const body = pb.Write.encode({ deltas: [...deltas] }).finish();
    await send({ shard, method: "union", lane: "write", body });
    return [];
  }

  async function execute(shard: number, commands: readonly pb.KeyCommand[]): Promise<pb.KeyReply[]> {
    const body = pb.KeyRequest.encode({ version: FORMAT_VERSION, commands: [...commands] }).finish();
    const atMostOnce = commands.some(isWrite);
    const response = await send({
      shard,
      method: "execute",
      lane: atMostOnce ? "write" : "brief",
      body,
      atMostOnce,
    });
    return pb.KeyResponse.decode(response).replies as pb.KeyReply[];
  }

  const unions = new WriteBatcher(union, UNION_LIMITS);
  const keyWrites = new WriteBatcher(execute, COMMAND_LIMITS);

  const remote: Omit<Shards, "dump"> = {
    async select(shard, selection, isBrief) {
      // Only the merger knows how many cells a selection reads.
      const result = await select(shard, selection, isBrief ? "brief" : "rows");
      return result.isLong ? select(shard, selection, "long") : result;
    },
    async union(shard, deltas) {
      for (let start = 0; start < deltas.length; start += DELTAS_PER_WRITE)
        await unions.write(shard, deltas.slice(start, start + DELTAS_PER_WRITE));
    },
    execute: (shard, commands) =>
      commands.some(isWrite) ? keyWrites.write(shard, commands) : execute(shard, commands),
    // No retries: a status should report an outage, not wait for its end.
    async status(shard) {
      const call: ShardCall = { shard, method: "status", lane: "status", body: NO_BODY };
      return pb.ShardStatus.decode(await attempt(shard, (owner) => client.send(owner, call)));
    },
  };

  async function route<Result>(
    shard: number,
    call: (shards: typeof remote) => Promise<Result>,
  ): Promise<Result> {
    const startedAt = performance.now();
    try {
      if (options.local?.serves(shard)) return await call(options.local);
    } catch (error) {
      // The shard may be moving, which the remote call waits out.
      const hasWaited = options.local?.serves(shard) && performance.now() - startedAt > RETRY.withinMs;
      if (!hasCode(error, "unavailable") || hasWaited) throw error;
    }
    return call(remote);
  }

  return {
    select: (shard, selection, isBrief) => route(shard, (shards) => shards.select(shard, selection, isBrief)),
    union: (shard, deltas) => route(shard, (shards) => shards.union(shard, deltas)),
    execute: (shard, commands) => route(shard, (shards) => shards.execute(shard, commands)),
    status: (shard) => route(shard, (shards) => shards.status(shard)),
    async *dump(shard, signal) {
      let hasBegun = false;
      try {
        for await (const record of options.local?.serves(shard) ? options.local.dump(shard, signal) : []) {
          hasBegun = true;
          yield record;
        }
      } catch (error) {
        if (hasBegun || !hasCode(error, "unavailable")) throw error;
      }
      if (!hasBegun) yield* dump(shard, signal);
    },
    close: () => client.close(),
  };
}
