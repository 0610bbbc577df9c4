import { ignoreUnavailable, Notifier, reportMemory, retry, Semaphore, together } from "@sketchd/async";
import {
  type BackupRecords,
  type Catalog,
  type Layout,
  type Lease,
  type Log,
  type Logger,
  type OpenTable,
  type Ownership,
  type Shards,
  type Sketch,
  SketchdError,
  type Source,
  throttled,
} from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Registry } from "prom-client";
import { checked } from "./checked.ts";
import { MergerMetrics } from "./metrics.ts";
import { DirtyBudget } from "./shard/dirty-budget.ts";
import { Freshness } from "./shard/freshness.ts";
import { Shard, type ShardContext } from "./shard/shard.ts";
import { checkCommand } from "./state/redis/commands.ts";
import { ShardStore } from "./state/shard-store.ts";

const CHECKPOINTS_AT_ONCE = 2;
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
  /** Has the temporary files of questions whose rows don't fit in memory. */
  readonly dataDir: string;
  readonly catalog: Catalog;
  readonly registry: Registry;
  readonly log: Logger;
}

/** Restores and runs the shards that its consumer group assigns to it, and passes questions and writes to them. */
export class Merger implements Shards {
  readonly #owned = new Map<number, Shard | "restoring">();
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
      dirtyBudget: new DirtyBudget(() => this.#owned.size),
      checkpointPermits: new Semaphore(CHECKPOINTS_AT_ONCE),
    };
    this.#metrics = new MergerMetrics(options.registry, {
      ...this.#context,
      shards: () =>
        [...this.#owned].map(([id, shard]) => [id, shard === "restoring" ? undefined : shard.metrics()]),
    });
  }

  run(ownership: Ownership, signal: AbortSignal): Promise<void> {
    return together(signal, [
      (stop) => ownership.run((lease) => this.#own(lease), stop),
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

  async select(shard: number, selection: pb.Selection): Promise<pb.ShardResult> {
    return (await this.#serving(shard)).select(selection);
  }

  async union(shard: number, deltas: readonly Uint8Array[]): Promise<void> {
    return (await this.#serving(shard)).union(deltas);
  }

  async execute(shard: number, commands: readonly pb.KeyCommand[]): Promise<pb.KeyReply[]> {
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
    const shard = this.#owned.get(number);
    if (shard instanceof Shard) return shard;
    throw new SketchdError("unavailable", `shard ${number} is ${shard ?? "not held by this merger"}`);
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
      this.#notifier.notify();
    }
    log.info({ shard }, "released the shard");
  }

  async #restoreAndServe(lease: Lease): Promise<void> {
    const started = performance.now();
    const table = await this.#options.openTable(lease);
    let store: ShardStore | undefined;
    try {
      store = await ShardStore.restore(table, lease.partition);
      const shard = new Shard(lease, table, store, this.#context);
      await shard.run(() => {
        this.#owned.set(lease.partition, shard);
        this.#notifier.notify();
        this.#options.log.info(
          { shard: lease.partition, ms: Math.round(performance.now() - started) },
          "serving the shard",
        );
      });
    } finally {
      this.#owned.set(lease.partition, "restoring");
      store?.close();
      await table.close();
    }
  }
}
