import { retry } from "@sketchd/async";
import {
  type BackupRecords,
  canRetry,
  FORMAT_VERSION,
  hasCode,
  isWrite,
  type KeyCommand,
  type KeyReply,
  LIMITS,
  messageOf,
  type Owners,
  packCommands,
  packedBytesOf,
  readBackup,
  type Shards,
  SketchdError,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { pinCursor, type PinnedSelection, unpinCursor } from "./cursors.ts";
import { type Ask, Failover, LOCAL } from "./failover.ts";
import { Locations } from "./locations.ts";
import { type Credentials, MergerClient, NO_BODY, type ShardCall } from "./merger-client.ts";
import type { Lane } from "./merger-pool.ts";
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
  bytesOf: packedBytesOf,
};

type Reads = Pick<Shards, "select" | "execute">;

interface Options extends Credentials {
  /** The merger of this process, if it has one. Its shards and its standbys are called directly, without HTTP. */
  readonly local?: Shards & {
    serves(shard: number): boolean;
    /** Whether it has a warm standby of the shard, which `standby` then reads. */
    standsBy(shard: number): boolean;
    readonly standby: Reads;
  };
}

/** Routes each call to the merger that owns its shard, or a read to a standby, and follows shards as they move. */
export function remoteShards(owners: Owners, options: Options = {}): Shards & { close(): Promise<void> } {
  const client: MergerClient = new MergerClient(options, (url) => locations.hasShards(url));
  const locations = new Locations(owners, (urls) => client.keepOnly(urls));
  const failover = new Failover(locations, (shard) => options.local?.standsBy(shard) ?? false);

  /** Calls the last known owner. If that fails, looks the owner up, and calls a new one without a pause. */
  async function attempt<Body>(
    shard: number,
    call: (owner: string) => Promise<Body>,
    mayRedirect = true,
  ): Promise<Body> {
    const { owner } = locations.of(shard);
    let reason = "no merger owns it";
    try {
      if (owner) return await call(owner);
    } catch (error) {
      // The merger may be hung, and then the next call should go to its successor.
      if (hasCode(error, "uncertain")) void locations.refresh();
      if (!canRetry(error)) throw error;
      reason = `${owner}: ${error.message}`;
    }
    reason += await locations.refresh();
    // Not left to `retry`: finding out that a former owner hangs can use up all of its time.
    if (mayRedirect && locations.of(shard).owner !== owner) return attempt(shard, call, !owner);
    throw new SketchdError("unavailable", `shard ${shard} is unavailable: ${reason}`);
  }

  function withRetries<Result>(
    call: ShardCall,
    attempt: (call: ShardCall, isFirst: boolean) => Promise<Result>,
  ): Promise<Result> {
    let [attempts, uncountedMs] = [0, 0];
    // A wait for a connection says nothing about the shard, so it doesn't use up the time for retries.
    const timed = { ...call, onDequeued: (ms: number) => void (uncountedMs += ms) };
    const clock = (): number => performance.now() - uncountedMs;
    const startedAt = clock();
    const onFirstFailure = (error: unknown): never => {
      // Nor does a first attempt that has waited through a standby's promotion, since the next is likely to work.
      if (locations.of(call.shard).standbys.length > 0) uncountedMs = performance.now() - startedAt;
      throw error;
    };
    const next = (): Promise<Result> =>
      attempts++ === 0 ? attempt(timed, true).catch(onFirstFailure) : attempt(timed, false);
    return retry(next, { ...RETRY, clock });
  }

  function send(call: ShardCall): Promise<Uint8Array> {
    return withRetries(call, (timed) => attempt(call.shard, (owner) => client.send(owner, timed)));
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

  function selectAt(
    merger: string,
    call: ShardCall,
    selection: pb.Selection,
    mayBatch = false,
  ): Promise<pb.ShardResult> {
    const result =
      merger === LOCAL
        ? options.local!.standby.select(call.shard, selection)
        : (mayBatch ? client.selectBatched(merger, call) : client.send(merger, call)).then((bytes) =>
            pb.ShardResult.decode(bytes),
          );
    return result.then((each) => pinCursor(each, merger));
  }

  function select(shard: number, selection: pb.Selection, lane: Lane): Promise<pb.ShardResult> {
    return withRetries(selectCall(shard, selection, lane), (call, isFirst) =>
      // Only the first attempt is batched, so that a batch that fails is retried call by call.
      failover.read(shard, (merger, onSlow) =>
        selectAt(merger, { ...call, onSlow }, selection, isFirst && lane === "brief"),
      ),
    );
  }

  /** A result without a page makes the caller ask for the remaining rows anew, which any merger can answer. */
  async function nextPage(shard: number, { merger, selection }: PinnedSelection): Promise<pb.ShardResult> {
    const call = selectCall(shard, selection, "rows");
    const ask: Ask<pb.ShardResult> = (holder, onSlow) => selectAt(holder, { ...call, onSlow }, selection);
    return (await failover.readAt(shard, merger, ask)) ?? new pb.ShardResult();
  }

  async function union(shard: number, deltas: readonly Uint8Array[]): Promise<never[]> {
    const body = pb.Write.encode({ deltas: [...deltas] }).finish();
    await send({ shard, method: "union", lane: "write", body });
    return [];
  }

  function readKeys(shard: number, commands: readonly KeyCommand[]): Promise<KeyReply[]> {
    return withRetries(executeCall(shard, commands, "brief"), (call) =>
      failover.read(shard, (merger, onSlow) =>
        merger === LOCAL
          ? options.local!.standby.execute(shard, commands)
          : client.send(merger, { ...call, onSlow }).then(repliesIn),
      ),
    );
  }

  function writeKeys(shard: number, commands: readonly KeyCommand[]): Promise<KeyReply[]> {
    return send({ ...executeCall(shard, commands, "write"), atMostOnce: true }).then(repliesIn);
  }

  const unions = new WriteBatcher(union, UNION_LIMITS);
  const keyWrites = new WriteBatcher(writeKeys, COMMAND_LIMITS);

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
      commands.some(isWrite) ? keyWrites.write(shard, commands) : readKeys(shard, commands),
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
    select(shard, selection, isBrief) {
      const pinned = unpinCursor(selection);
      if (pinned) return nextPage(shard, pinned);
      return route(shard, (shards) => shards.select(shard, selection, isBrief));
    },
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

function selectCall(shard: number, selection: pb.Selection, lane: Lane): ShardCall {
  const body = pb.Selection.encode({ ...selection, onlyIfShort: lane !== "long" }).finish();
  return { shard, method: "select", lane, body };
}

function executeCall(shard: number, commands: readonly KeyCommand[], lane: Lane): ShardCall {
  const body = pb.KeyRequest.encode({ version: FORMAT_VERSION, columns: packCommands(commands) }).finish();
  return { shard, method: "execute", lane, body };
}

function repliesIn(response: Uint8Array): KeyReply[] {
  return pb.KeyResponse.decode(response).replies as pb.KeyReply[];
}
