import { memory, Mutex } from "@sketchd/async";
import {
  type Change,
  decodeVersioned,
  type Deletion,
  faultPoint,
  FORMAT_VERSION,
  type Gap,
  mergeGaps,
  NO_EVENT_YET,
  type Position,
  REDIS_KEYS,
  type SketchDelta,
  type Table,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { DeltaContext } from "./coverage/coverage.ts";
import { readDeletions, rowOfDeletion, sweepDeletion } from "./deletion.ts";
import type { Changes, Commit } from "./dirty.ts";
import { readRollups, type RollupsBySketch } from "./paged/rollups.ts";
import { Keyspace } from "./redis/keyspace.ts";
import { SHARD_STATE_KEY } from "./rows.ts";
import { SketchStore } from "./sketch-store.ts";

/** A checkpoint is committed in parts of about this size, so its memory does not grow with the state. */
const COMMIT_BYTES_MAX = 8 * 1024 * 1024;
/** LevelDB holds each part several times over, so a small budget has smaller parts. */
const COMMIT_SHARE = 1 / 16;
const CHANGE_OVERHEAD_BYTES = 128;

/** A shard's state store: its sketches and Redis keys, restored from its table and checkpointed to it. */
export class ShardStore {
  readonly keyspace: Keyspace;
  /** Whether the table had no checkpoint. */
  readonly isNew: boolean;
  /** Whether any of the state came from a checkpoint or a delta of format 1. */
  hasFormat1: boolean;
  /** Not empty while writes to Redis keys are known to be missing. */
  keyGaps: Gap[];
  /** The next checkpoint has every write that was acknowledged before this time. */
  checkpointedAt: number | null | undefined;
  /** The number of the last deletion that has been applied. */
  lastDeletion = 0;
  readonly #sketches = new Map<string, SketchStore>();
  readonly #table: Table;
  readonly #storedRollups: RollupsBySketch;
  /** Serializes checkpoints, rollup builds and copies of layers, since all read a row, add to it and write it back. */
  readonly #writing = new Mutex();

  private constructor(
    table: Table,
    stored: pb.ShardState | undefined,
    keyspace: Keyspace,
    rollups: RollupsBySketch,
  ) {
    this.keyspace = keyspace;
    this.isNew = !stored;
    this.hasFormat1 = stored?.version === 1 || stored?.hasFormat1 === true;
    this.keyGaps = mergeGaps((stored?.keyGaps ?? []) as Gap[]);
    this.checkpointedAt = stored?.checkpointedAt;
    this.#table = table;
    this.#storedRollups = rollups;
  }

  static async restore(table: Table, shard: number): Promise<ShardStore> {
    const [bytes] = await table.get([SHARD_STATE_KEY]);
    const stored = bytes && decodeVersioned(pb.ShardState, bytes, `the state of shard ${shard}`);
    const keyspace = new Keyspace(table, stored?.keySequence ?? 0);
    const store = new ShardStore(table, stored, keyspace, await readRollups(table));
    store.lastDeletion = (await readDeletions(table)).at(-1)?.number ?? 0;
    for (const sketch of stored?.sketches ?? []) await store.#add(sketch).restore(stored!.format1Lineage);
    return store;
  }

  /** Memory that a checkpoint would free. */
  get dirtyBytes(): number {
    return this.sketches().reduce((sum, { cells }) => sum + cells.dirtyBytes, this.keyspace.dirtyBytes);
  }

  /** About how much a checkpoint would write now. */
  get checkpointBytes(): number {
    return this.sketches().reduce(
      (sum, { cells }) => sum + cells.checkpointBytes,
      this.keyspace.checkpointBytes,
    );
  }

  get wantsCheckpoint(): boolean {
    return this.keyspace.wantsCheckpoint || this.sketches().some(({ cells }) => cells.wantsCheckpoint);
  }

  get memoryBytes(): number {
    const residentBytes = this.sketches().reduce((sum, sketch) => sum + sketch.residentBytes, 0);
    return residentBytes + this.keyspace.residentBytes + this.dirtyBytes;
  }

  sketches(): SketchStore[] {
    return [...this.#sketches.values()];
  }

  find(id: string): SketchStore | undefined {
    return this.#sketches.get(id);
  }

  findOrAdd(id: string, type: string): SketchStore {
    return this.find(id) ?? this.#add({ id, type, horizon: -Infinity, absentFields: NO_EVENT_YET });
  }

  apply(delta: SketchDelta, context: DeltaContext): void {
    if (delta.id !== REDIS_KEYS) this.findOrAdd(delta.id, delta.type).apply(delta, context);
    else this.keyGaps = delta.acceptGaps ? [] : mergeGaps([...this.keyGaps, ...(delta.gaps ?? [])]);
  }

  /** Waits for the part of `apply` that needs the table, which only another region's Bloom layers do. */
  async applied(): Promise<void> {
    for (const { cells } of this.sketches()) await cells.applied;
  }

  /** Saves the current state, which reflects the deltas before `position`. Later ones may be applied meanwhile. */
  async checkpoint(position: Position): Promise<void> {
    const horizons = this.sketches().map((sketch) => [sketch, sketch.horizon] as const);
    const sketches = this.sketches().map((sketch) => sketch.toStored());
    const snapshots = this.sketches().flatMap((sketch) => sketch.snapshots());
    const { keyGaps, hasFormat1, checkpointedAt } = this;
    // The keys may be ahead of `position`. A replay skips their batches by sequence number.
    const [keys, keySequence] = await this.keyspace.snapshot();
    snapshots.push(keys);
    const state = {
      version: FORMAT_VERSION,
      sketches,
      keySequence,
      keyGaps,
      hasFormat1,
      checkpointedAt,
    };
    const stateRow: Change = [SHARD_STATE_KEY, pb.ShardState.encode(state).finish()];

    await this.#writing.runExclusive(async () => {
      const rest = await this.#commitInParts(snapshots.map(({ idempotent = [] }) => idempotent));
      await this.#table.commit(
        [...rest, ...snapshots.flatMap(({ atomic = [] }) => [...atomic]), stateRow],
        position,
      );
      for (const snapshot of snapshots) snapshot.onCommitted?.();
      for (const snapshot of snapshots) await snapshot.afterwards?.(this.#commitLocked);

      // Deleting rows before their horizon is committed would give a low count after a crash.
      await this.#commitAll(horizons.map(([sketch, horizon]) => sketch.sweep(horizon)));
      for (const [sketch, horizon] of horizons) sketch.sweptTo = horizon;
    });
  }

  /** Removes what the deletions name. Call it right after a checkpoint, and apply no delta before it has ended. */
  async delete(deletions: readonly Deletion[]): Promise<void> {
    const sketches = this.sketches().filter(({ id }) => deletions.some(({ sketchId }) => sketchId === id));
    for (const sketch of sketches) sketch.isDeleting = true;
    await this.#writing.runExclusive(async () => {
      // A commit ends each sweep, since the next one reads what it has left.
      for (const deletion of deletions) await this.#commitAll([sweepDeletion(this.#table, deletion)]);
      faultPoint("within a deletion");
      await this.#commitAll([deletions.map((deletion) => [rowOfDeletion(deletion)])]);
    });
    const rollups = await readRollups(this.#table);
    for (const sketch of sketches) {
      await sketch.reopen(rollups.get(sketch.id) ?? []);
      sketch.isDeleting = false;
    }
    for (const id of this.#storedRollups.keys()) this.#storedRollups.set(id, rollups.get(id) ?? []);
  }

  /** Builds a sketch's rollups that are due, in about `bytesMax` of memory. Checkpoints continue meanwhile. */
  async rollUp(sketch: SketchStore, bytesMax: number, signal: AbortSignal): Promise<void> {
    if (sketch.isDeleting) return;
    const { cells } = sketch;
    // A build that a deletion has overtaken may have read deleted cells.
    const isOvertaken = (): boolean => sketch.isDeleting || sketch.cells !== cells;
    await cells.rollUp?.({
      betweenCheckpoints: (task) => this.#writing.runExclusive(task),
      commit: (changes) => this.#commitAll(isOvertaken() ? [] : [changes]),
      bytesMax,
      isCancelled: () => signal.aborted || isOvertaken(),
    });
  }

  /** Frees the cached layers of its filters. */
  close(): void {
    this.keyspace.close();
    for (const { cells } of this.sketches()) cells.close?.();
  }

  /** For a caller that holds `#writing`. */
  readonly #commitLocked: Commit = async (changes, onCommitted) => {
    await this.#commitAll([changes]);
    onCommitted?.();
  };

  async #commitAll(sources: readonly Changes[]): Promise<void> {
    const rest = await this.#commitInParts(sources);
    if (rest.length > 0) await this.#table.commit(rest, this.#table.position);
  }

  /** Commits full parts without moving the position, and returns the changes that are left over. */
  async #commitInParts(sources: readonly Changes[]): Promise<Change[]> {
    let part: Change[] = [];
    let partBytes = 0;
    for (const pages of sources) {
      for await (const page of pages) {
        for (const change of page) {
          part.push(change);
          partBytes += CHANGE_OVERHEAD_BYTES + change[0].length + (change[1]?.length ?? 0);
        }
        if (partBytes < Math.min(memory.shareOf("unsaved") * COMMIT_SHARE, COMMIT_BYTES_MAX)) continue;
        await this.#table.commit(part, this.#table.position);
        [part, partBytes] = [[], 0];
      }
    }
    return part;
  }

  #add(fields: pb.SketchState.$Properties): SketchStore {
    const stored = new pb.SketchState(fields);
    const sketch = new SketchStore(
      stored,
      this.#table,
      (changes, onCommitted) => this.#writing.runExclusive(() => this.#commitLocked(changes, onCommitted)),
      this.#storedRollups.get(stored.id) ?? [],
    );
    this.#storedRollups.delete(stored.id);
    this.#sketches.set(stored.id, sketch);
    return sketch;
  }
}
