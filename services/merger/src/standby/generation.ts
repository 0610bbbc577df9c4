import { type Notifier, together } from "@sketchd/async";
import {
  describeDiscontinuity,
  type Position,
  SketchdError,
  type StandbyPorts,
  type Table,
  type TableSnapshot,
  unpackCommands,
} from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import { lossesOf } from "../shard/losses.ts";
import { Replica, type ReplicaContext } from "../shard/replica.ts";
import { readDeletions } from "../state/deletion.ts";
import { OverlayTable } from "./overlay-table.ts";

const ACCOUNT_INTERVAL_MS = 2000;

export interface GenerationContext extends ReplicaContext {
  readonly standbys: StandbyPorts;
}

/** A standby's restore from one snapshot of the mirror, which follows the deltas until a later one replaces it. */
export class Generation {
  readonly replica: Replica;
  /** The position of its snapshot. */
  readonly base: Position;
  readonly #table: OverlayTable;
  readonly #context: GenerationContext;
  readonly #stopping = new AbortController();
  #running: Promise<void> = Promise.resolve();
  #isPromoted = false;
  /** The leader epoch under which its position was last found to be valid, and that position's offset. */
  #verified: { epoch: number; offset: number } | undefined;

  /** It closes the snapshot in the end, also if it rejects. */
  static async restore(
    shard: number,
    snapshot: TableSnapshot,
    notifier: Notifier,
    context: GenerationContext,
  ): Promise<Generation> {
    const table = new OverlayTable(snapshot, context.standbys.scratch);
    try {
      const replica = await Replica.restore({ shard, table, isStandby: true, notifier }, context);
      return new Generation(replica, table, context);
    } catch (error) {
      await table.close();
      throw error;
    }
  }

  private constructor(replica: Replica, table: OverlayTable, context: GenerationContext) {
    this.replica = replica;
    this.base = table.position;
    this.#table = table;
    this.#context = context;
  }

  /** Starts to follow the deltas. Rejects where an owner would first record a loss, or mend the catalog. */
  async start(onFailure: (error: unknown) => void, signal: AbortSignal): Promise<void> {
    const { catalog, freshness, standbys } = this.#context;
    const { follower, store } = this.replica;
    await catalog.catchUp(signal);
    if (!(await readDeletions(this.#table)).every((deletion) => catalog.findDeletion(deletion)))
      throw new SketchdError("unavailable", "the catalog lacks deletions that the shard has applied");
    await this.verify();
    if (this.base.topicId !== standbys.deltas.id && lossesOf(store, catalog, undefined).length > 0)
      throw new SketchdError("unavailable", "the owner has yet to record the writes that were lost");
    follower.position = { ...this.base, topicId: standbys.deltas.id };

    const applyKeys = (batch: pb.KeyBatch): Promise<unknown> =>
      store.keyspace.apply(batch, unpackCommands(batch));
    this.replica.advanceAsOf();
    this.#running = together(this.#stopping.signal, [
      (stop) => follower.follow(standbys.deltas, applyKeys, stop),
      (stop) => freshness.subscribe(this.replica.advanceAsOf, stop),
      async (stop) => {
        while (!stop.aborted) await this.replica.checkpointIfDue(ACCOUNT_INTERVAL_MS, stop);
      },
    ]);
    this.#running.catch((error: unknown) => this.#stopping.signal.aborted || onFailure(error));
  }

  /** Rejects if the log has lost records that it has applied, or has yet to apply. */
  async verify(): Promise<void> {
    const discontinuity = await this.#context.standbys.deltas.findDiscontinuity(
      this.replica.follower.position,
    );
    if (discontinuity)
      throw new SketchdError("unavailable", `in the deltas, ${describeDiscontinuity(discontinuity)}`);
  }

  /** Whether its offset can be compared with those of this leader epoch. A truncation gives offsets to other records. */
  isVerifiedUnder(epoch: number): boolean {
    const { position } = this.replica.follower;
    if (position.epoch === epoch) return true;
    return this.#verified?.epoch === epoch && this.#verified.offset === position.offset;
  }

  async verifyUnder(epoch: number): Promise<void> {
    const { offset } = this.replica;
    await this.verify();
    this.#verified = { epoch, offset };
  }

  /** Gives its replica to the new owner of `table`, unless the table has other rows than the replica has read. */
  async promote(table: Table): Promise<Replica | undefined> {
    if (this.#stopping.signal.aborted || !this.#table.redirectTo(table)) return undefined;
    this.#stopping.abort();
    await this.#running;
    this.#isPromoted = true;
    this.replica.promote();
    return this.replica;
  }

  /** Stops following, and frees its state once the reads in flight have ended. */
  async close(): Promise<void> {
    this.#stopping.abort();
    await this.#running.catch(() => {});
    if (this.#isPromoted) return;
    this.replica.end();
    await this.replica.drain();
    await this.replica.close();
  }
}
