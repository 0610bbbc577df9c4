import { randomBytes } from "node:crypto";
import { Mutex } from "@sketchd/async";
import {
  type Change,
  decodeVersioned,
  FORMAT_VERSION,
  type Gap,
  mergeGaps,
  type Position,
  REDIS_KEYS,
  SHARD_STATE_KEY,
  type SketchDelta,
  type Table,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Changes } from "./cells/cells.ts";
import type { Envelope } from "./coverage/coverage.ts";
import { SketchStore } from "./holding.ts";
import { Keyspace } from "./keys/keyspace.ts";
import { loadLargeBytes } from "./keys/stored.ts";

/** A checkpoint is committed in parts of about this size, so its memory does not grow with the state. */
const COMMIT_BYTES = 8 * 1024 * 1024;
const CHANGE_OVERHEAD_BYTES = 128;

/** A shard's sketches and Redis keys, and their way to and from its table. */
export class ShardStore {
  readonly keyspace: Keyspace;
  /** Whether the table had no checkpoint. */
  readonly isNew: boolean;
  /** Whether any of the state came from a checkpoint or a delta of format 1. */
  hasFormat1: boolean;
  /** While there are any, writes to the keyspace are missing. */
  keyGaps: Gap[];
  readonly #byId = new Map<string, SketchStore>();
  readonly #table: Table;
  readonly #lineage: string;
  /** Checkpoints and rollups both read a row, add to it and write it back. */
  readonly #writing = new Mutex();

  private constructor(table: Table, stored: pb.ShardState | undefined, keyspace: Keyspace) {
    this.keyspace = keyspace;
    this.isNew = !stored;
    this.hasFormat1 = stored?.version === 1 || stored?.hasFormat1 === true;
    this.keyGaps = mergeGaps((stored?.keyGaps ?? []) as Gap[]);
    this.#table = table;
    this.#lineage = stored?.lineage ?? randomBytes(8).toString("hex");
  }

  static async restore(table: Table, shard: number): Promise<ShardStore> {
    const [bytes] = await table.get([SHARD_STATE_KEY]);
    const stored = bytes && decodeVersioned(pb.ShardState, bytes, `the state of shard ${shard}`);
    const holdings = new ShardStore(
      table,
      stored,
      new Keyspace(table, stored?.keySequence ?? 0, await loadLargeBytes(table)),
    );
    for (const sketch of stored?.sketches ?? []) await holdings.#add(sketch).restore();
    return holdings;
  }

  all(): SketchStore[] {
    return [...this.#byId.values()];
  }

  find(id: string): SketchStore | undefined {
    return this.#byId.get(id);
  }

  findOrAdd(id: string, type: string): SketchStore {
    return this.find(id) ?? this.#add({ id, type, horizon: -Infinity });
  }

  apply(delta: SketchDelta, envelope: Envelope): void {
    if (delta.id !== REDIS_KEYS) this.findOrAdd(delta.id, delta.type).apply(delta, envelope);
    else this.keyGaps = delta.acceptGaps ? [] : mergeGaps([...this.keyGaps, ...(delta.gaps ?? [])]);
  }

  bytes(kind: "pendingBytes" | "residentBytes" | "unsavedBytes"): number {
    return this.all().reduce((sum, { cells }) => sum + cells[kind], this.keyspace[kind]);
  }

  /** Saves the state of this moment, which reflects the deltas before `position`. Later ones may be applied meanwhile. */
  async checkpoint(position: Position): Promise<void> {
    const taken = this.all().map((holding) => ({
      holding,
      horizon: holding.horizon,
      ...holding.takeUnsaved(),
    }));
    // These may be later than `position`. A replay skips their batches by the turn.
    const { keyspace, keyGaps } = this;
    const [keys, keySequence] = await keyspace.betweenBatches(
      () => [keyspace.takeUnsaved(), keyspace.sequence] as const,
    );
    const sketches = taken.map(({ state }) => state);
    const state = pb.ShardState.encode({
      version: FORMAT_VERSION,
      lineage: this.#lineage,
      sketches,
      keySequence,
      keyGaps,
      hasFormat1: this.hasFormat1,
    }).finish();

    await this.#writing.runExclusive(async () => {
      const rest = await this.#commitInParts(taken.map(({ early }) => early));
      await this.#table.commit(
        [
          ...rest,
          ...keys.atomic,
          ...taken.flatMap((each) => [...each.atomic, ...each.windowRows()]),
          [SHARD_STATE_KEY, state],
        ],
        position,
      );
      for (const unsaved of [...taken, keys]) unsaved.saved();

      // Only now: rows that are deleted before their horizon is on record would be a low count after a crash.
      await this.#commitAll(taken.map(({ holding, horizon }) => holding.sweep(horizon)));
      for (const { holding, horizon } of taken) holding.swept(horizon);
    });
  }

  /** Makes a sketch's rollups that are due, in about `bytesMax` of memory. Checkpoints go on meanwhile. */
  async rollUp({ rollups }: SketchStore, bytesMax: number, signal: AbortSignal): Promise<void> {
    await rollups?.build({
      betweenCheckpoints: (task) => this.#writing.runExclusive(task),
      commit: (changes) => this.#commitAll([changes]),
      bytesMax,
      signal,
    });
  }

  async #commitAll(sources: readonly Changes[]): Promise<void> {
    const rest = await this.#commitInParts(sources);
    if (rest.length > 0) await this.#table.commit(rest, this.#table.position);
  }

  /** Commits full parts without moving the position, and returns what is left over. */
  async #commitInParts(sources: readonly Changes[]): Promise<Change[]> {
    let part: Change[] = [];
    let partBytes = 0;
    for (const pages of sources) {
      for await (const page of pages) {
        for (const change of page) {
          part.push(change);
          partBytes += CHANGE_OVERHEAD_BYTES + change[0].length + (change[1]?.length ?? 0);
        }
        if (partBytes < COMMIT_BYTES) continue;
        await this.#table.commit(part, this.#table.position);
        [part, partBytes] = [[], 0];
      }
    }
    return part;
  }

  #add(stored: pb.SketchState.$Properties): SketchStore {
    const holding = new SketchStore(new pb.SketchState(stored), this.#table, this.#lineage);
    this.#byId.set(holding.id, holding);
    return holding;
  }
}
