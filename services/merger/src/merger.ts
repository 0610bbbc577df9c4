import {
  Batcher,
  ignoreUnavailable,
  Notifier,
  reportMemory,
  retry,
  Semaphore,
  together,
} from "@sketchd/async";
import {
  type BackupRecords,
  type Catalog,
  hasCode,
  isWrite,
  type KeyCommand,
  type KeyReply,
  type Layout,
  type Lease,
  type Log,
  type Logger,
  type OpenTable,
  type Position,
  type ShardOwnership,
  type Shards,
  type Sketch,
  SketchdError,
  type Source,
  type StandbyLease,
  type StandbyPorts,
  throttled,
} from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Registry } from "prom-client";
import { checked } from "./checked.ts";
import { MergerMetrics } from "./metrics.ts";
import { DirtyBudget } from "./shard/dirty-budget.ts";
import { DrainingTable } from "./shard/draining-table.ts";
import { Freshness } from "./shard/freshness.ts";
import { Replica } from "./shard/replica.ts";
import { Shard, type ShardContext } from "./shard/shard.ts";
import { Standby, type StandbyContext } from "./standby/standby.ts";
import { checkCommand } from "./state/redis/commands.ts";

const CHECKPOINTS_AT_ONCE = { owner: 2, standby: 1 } as const;
/** Each holds a few pages of rows, and keeps LevelDB from deleting the files of its snapshot. */
const DUMPS_AT_ONCE = 4;
/** How long a call waits for a restore. Most restores are short, and a late answer is better than a refusal. */
const RESTORE_WAIT_MS = 5000;

export interface MergerOptions {
  readonly layout: Layout;
  readonly sketches: readonly Sketch[];
  readonly topics: ReadonlyMap<string, Source>;
  readonly deltas: Log;
  /** Names the deltas and state topics in the workers' commits and reports. */
  readonly destination: string;
  readonly openTable: OpenTable;
  /** Unset in standalone mode. */
  readonly standbys?: StandbyPorts;
  /** Has the temporary files of questions whose rows don't fit in memory. */
  readonly dataDir: string;
  readonly catalog: Catalog;
  readonly registry: Registry;
  readonly log: Logger;
}

/** Restores and runs the shards that its consumer group assigns to it, and passes questions and writes to them. */
export class Merger implements Shards {
  readonly #owned = new Map<number, Shard | "restoring">();
  readonly #standbys = new Map<number, Standby>();
  readonly #notifier = new Notifier();
  readonly #context: ShardContext;
  readonly #options: MergerOptions;
  readonly #metrics: MergerMetrics;
  #dumps = 0;

  constructor(options: MergerOptions) {
    this.#options = options;
    this.#context = {
      ...options,
      freshness: new Freshness(options),
      lastPositions: new Map(),
      dirtyBudget: new DirtyBudget(() => Math.max(this.#owned.size + this.#standbys.size, 1)),
      checkpointPermits: {
        owner: new Semaphore(CHECKPOINTS_AT_ONCE.owner),
        standby: new Semaphore(CHECKPOINTS_AT_ONCE.standby),
      },
    };
    this.#metrics = new MergerMetrics(options.registry, {
      ...this.#context,
      shards: () =>
        [...this.#owned].map(([id, shard]) => [id, shard === "restoring" ? undefined : shard.metrics()]),
      standbys: () => [...this.#standbys].map(([id, standby]) => [id, standby.metrics()]),
    });
  }

  run(ownership: ShardOwnership, signal: AbortSignal): Promise<void> {
    const { standbys } = this.#options;
    const context = standbys && { ...this.#context, standbys, endOf: batchedEnds(standbys) };
    const standBy = context && ((lease: StandbyLease): Promise<void> => this.#standBy(lease, context));
    return together(signal, [
      (stop) => ownership.run((lease) => this.#own(lease), stop, standBy),
      (stop) => this.#context.freshness.run(stop),
    ]);
  }

  /** The state is `serving` only if the merger has shards and none of them is being restored. */
  get state(): "idle" | "restoring" | "serving" {
    if (this.#owned.size === 0) return "idle";
    return [...this.#owned.values()].includes("restoring") ? "restoring" : "serving";
  }

  serves(shard: number): boolean {
    return this.#owned.get(shard) instanceof Shard;
  }

  restores(shard: number): boolean {
    return this.#owned.get(shard) === "restoring";
  }

  /** Whether it has a warm standby of the shard. */
  standsBy(shard: number): boolean {
    return this.#standbys.get(shard)?.isWarm ?? false;
  }

  /** Reads that a standby answers unless the merger serves the shard. They never wait for a restore. */
  readonly standby: Pick<Shards, "select" | "execute"> = {
    select: (shard, selection) => this.#readEither(shard, (either) => either.select(selection)),
    execute: async (shard, commands) => {
      if (commands.some(isWrite)) return this.execute(shard, commands);
      checked(() => commands.forEach(checkCommand));
      return this.#readEither(shard, (either) =>
        either instanceof Shard ? either.execute(commands) : either.readKeys(commands),
      );
    },
  };

  async select(shard: number, selection: pb.Selection): Promise<pb.ShardResult> {
    return (await this.#serving(shard)).select(selection);
  }

  async union(shard: number, deltas: readonly Uint8Array[]): Promise<void> {
    return (await this.#serving(shard)).union(deltas);
  }

  async execute(shard: number, commands: readonly KeyCommand[]): Promise<KeyReply[]> {
    checked(() => commands.forEach(checkCommand));
    return (await this.#serving(shard)).execute(commands);
  }

  async status(shard: number): Promise<pb.ShardStatus> {
    return Object.assign((await this.#serving(shard)).status(), { merger: reportMemory() });
  }

  async *dump(shard: number, signal: AbortSignal): BackupRecords {
    if (this.#dumps >= DUMPS_AT_ONCE)
      throw new SketchdError("unavailable", `${DUMPS_AT_ONCE} other backups are reading this merger`);
    this.#dumps++;
    try {
      yield* (await this.#serving(shard)).dump(signal);
    } finally {
      this.#dumps--;
    }
  }

  async #serving(number: number): Promise<Shard> {
    await this.#notifier.until(() => this.#owned.get(number) !== "restoring", { timeoutMs: RESTORE_WAIT_MS });
    return this.#requireServing(number);
  }

  #requireServing(number: number): Shard {
    const shard = this.#owned.get(number);
    if (shard instanceof Shard) return shard;
    throw new SketchdError("unavailable", `shard ${number} is ${shard ?? "not held by this merger"}`);
  }

  async #readEither<Result>(
    number: number,
    read: (either: Shard | Standby) => Promise<Result>,
  ): Promise<Result> {
    const standby = this.#standbys.get(number);
    if (standby && !this.serves(number)) {
      try {
        return await read(standby);
      } catch (error) {
        // A promotion stops the standby once the owned shard serves.
        if (!(hasCode(error, "unavailable") && this.serves(number))) throw error;
      }
    }
    return read(this.#requireServing(number));
  }

  async #standBy(lease: StandbyLease, context: StandbyContext): Promise<void> {
    const standby = new Standby(lease, context);
    this.#standbys.set(lease.partition, standby);
    await standby.run().finally(() => this.#standbys.delete(lease.partition));
  }

  /** The one recovery path: a newly assigned shard and a failed one both start from the table. */
  async #own(lease: Lease): Promise<void> {
    const [shard, log] = [lease.partition, throttled(this.#options.log)];
    this.#owned.set(shard, "restoring");
    try {
      await retry(() => this.#restoreAndServe(lease), {
        signal: lease.signal,
        onRetry: ({ message }) => {
          this.#metrics.countFailure();
          log.warn({ shard, reason: message, stalled: true }, "restoring the shard again");
        },
      }).catch(ignoreUnavailable);
    } finally {
      this.#owned.delete(shard);
      this.#standbys.get(shard)?.stop();
      this.#notifier.notify();
    }
    log.info({ shard }, "released the shard");
  }

  async #restoreAndServe(lease: Lease): Promise<void> {
    const [number, started] = [lease.partition, performance.now()];
    const standby = this.#standbys.get(number);
    await standby?.beginPromotion();
    const { openTable, standbys } = this.#options;
    const opened = await openTable(lease);
    const draining = standbys && new DrainingTable(opened, () => standbys.snapshot(number));
    const table = draining ?? opened;
    let replica: Replica | undefined;
    try {
      const promoted = await standby?.promote(table);
      replica = promoted ?? (await Replica.restore({ shard: number, table }, this.#context));
      const shard = new Shard(lease, replica, this.#context);
      await shard.run(() => {
        this.#owned.set(number, shard);
        this.#notifier.notify();
        standby?.stop();
        const ms = Math.round(performance.now() - started);
        this.#options.log.info(
          { shard: number, ms, fromStandby: promoted !== undefined },
          "serving the shard",
        );
      });
    } finally {
      this.#owned.set(number, "restoring");
      await (replica ?? table).close();
      void Promise.resolve(replica?.drain()).then(() => draining?.release());
    }
  }
}

/** The reads that arrive together, or while a request is in flight, share the next request. */
function batchedEnds({ deltas }: StandbyPorts): (shard: number) => Promise<Position> {
  const batcher = new Batcher((shards: readonly number[]) => deltas.endPositions(shards));
  return (shard) => batcher.add(shard);
}
