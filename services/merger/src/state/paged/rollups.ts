// Rollups are unions of cells that are stored ahead of the questions: one for each group over a block of windows, and
// one for all groups. A block's marker row says that its rollup is complete.
//
// A block is rolled up once, after it has ended, so live traffic doesn't rewrite its rows at every checkpoint.
// From then on each checkpoint adds its late cells. A rollup only ever holds keys of its own windows, so one that
// a crash interrupted is simply built again on top of its rows.
import { memory, TimeSlice } from "@sketchd/async";
import { type Change, listAt, type Rows } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { type SketchRows, TOTAL } from "../cells.ts";
import { tombstones } from "../deletion.ts";
import type { Changes } from "../dirty.ts";
import { pagesOf } from "../pages.ts";
import { ALL_BLOCKS, type Block, packKey, RowKeys, subjectOf } from "../rows.ts";
import { type Operand, unionOf } from "../unions.ts";
import type { WindowRun } from "../windows.ts";
import { BLOCK_MS, blockOf, Blocks, countParts, endOf, type ReadSegment, type Rollup } from "./blocks.ts";
import { differs, unionWithRow } from "./cell-tree.ts";
import { CellWriter } from "./cell-writer.ts";
import { PackedUnions } from "./packed-unions.ts";
import type { StoredCells } from "./stored-cells.ts";

/** A block with fewer windows or groups is quick to read, and its rollup would take about as much disk again. */
const WINDOWS_MIN = 3;
const GROUPS_MIN = 16;
const GROUPS_PER_SLICE_CHECK = 1024;
/** What V8 spends on a marker and its entry in a map. */
const MARKER_BYTES = 128;

/** What building rollups needs from the shard's store. */
export interface RollupBuilder {
  readonly betweenCheckpoints: <Result>(task: () => Result | Promise<Result>) => Promise<Result>;
  readonly commit: (changes: Changes) => Promise<void>;
  /** The memory for unions that are not yet stored. */
  readonly bytesMax: number;
  readonly isCancelled: () => boolean;
}

export type RollupsBySketch = Map<string, Rollup[]>;

/**
 * Reads all markers, also those of a sketch whose first checkpoint never finished. A marker that checkpoints didn't
 * know of would miss their cells, and give a low count after the next restore.
 */
export async function readRollups(table: Rows): Promise<RollupsBySketch> {
  const rollups: RollupsBySketch = new Map();
  for await (const page of table.range(...ALL_BLOCKS)) {
    for (const [key, value] of page) {
      const [{ id }, { format1Series, groups }] = [subjectOf(key)!, pb.RollupState.decode(value)];
      if (!format1Series)
        listAt(rollups, id).push({ ...new RowKeys(id).blockOf(key), groups, isComplete: true });
    }
  }
  return rollups;
}

export class Rollups {
  readonly #blocks = new Blocks();
  readonly #rows: SketchRows;
  readonly #stored: StoredCells;

  constructor(rows: SketchRows, stored: StoredCells, rollups: readonly Rollup[]) {
    this.#rows = rows;
    this.#stored = stored;
    for (const rollup of rollups) this.#blocks.add(rollup);
  }

  get indexBytes(): number {
    return this.#blocks.size * MARKER_BYTES;
  }

  /** The segments to read for these windows. A single window has a rollup only of its total. */
  cover(windows: WindowRun, cuts: readonly number[], isTotal = false): ReadSegment[] {
    const ascending = [this.#rows.windows.horizon, ...cuts].sort((a, b) => a - b);
    return this.#blocks.cover(windows, ascending, isTotal ? 0 : 1);
  }

  /** Call once the horizon is committed. Until then a restore could still use the rollups before it. */
  forgetBefore(horizon: number): void {
    this.#blocks.forgetBefore(horizon);
  }

  /** The changes that add a checkpoint's cells to the rollups that contain them. */
  async *changesFor(
    cells: ReadonlyMap<number, PackedUnions>,
    newWindows: ReadonlySet<number>,
  ): AsyncGenerator<Change[]> {
    const touched = new Map<Rollup, PackedUnions[]>();
    for (const [window, unions] of cells) {
      // All cells of a new window are at hand, so its total needs no build.
      if (newWindows.has(window) && unions.size >= GROUPS_MIN)
        yield [this.#markerOf(this.#blocks.add({ ...blockOf(window, 0), groups: 1, isComplete: true }))];
      for (const rollup of this.#blocks.around(window)) listAt(touched, rollup).push(unions);
    }
    for (const [rollup, parts] of touched) yield* this.#add(rollup, parts);
  }

  /** Rolls up the blocks that have ended, the shortest first. */
  async build(builder: RollupBuilder): Promise<void> {
    const { windows } = this.#rows;
    // While a backlog is read, the newest window stands in for the clock.
    const newest = windows.between(-Infinity, Infinity).at(-1) ?? -Infinity;
    const endMax = Math.min(Date.now(), newest);
    const slice = new TimeSlice();
    for (const level of BLOCK_MS.keys()) {
      const cellsMin = level === 0 ? GROUPS_MIN : 0;
      for (let from = -Infinity, window; (window = windows.firstWithCells(cellsMin, from)) !== undefined;) {
        const block = blockOf(window, level);
        from = endOf(block);
        if (builder.isCancelled()) return;
        if (level === 0 ? window > newest : from > endMax) break;
        if (this.#isDue(block)) await this.#build(block, builder);
        // Usually nothing is due, so nothing above waits for I/O, and there may be a million windows.
        if (slice.isOver) await slice.next();
      }
    }
  }

  #isDue(block: Block): boolean {
    const { windows } = this.#rows;
    if (this.#blocks.find(block) || block.start < windows.horizon) return false;
    if (block.level === 0) return windows.storedCellsIn([block.start]) >= GROUPS_MIN;
    return countParts(this.#segmentsIn(block)) >= WINDOWS_MIN;
  }

  #segmentsIn(block: Block): ReadSegment[] {
    const ends = [block.start, endOf(block)] as const;
    return this.cover(this.#rows.windows.between(...ends), ends);
  }

  async #build(
    block: Block,
    { betweenCheckpoints, commit, bytesMax, isCancelled }: RollupBuilder,
  ): Promise<void> {
    // The cells of earlier checkpoints are read below, and later checkpoints add their own.
    const [segments, rollup] = await betweenCheckpoints(async (): Promise<[ReadSegment[], Rollup?]> => {
      if (!this.#isDue(block)) return [[]];
      const parts = this.#segmentsIn(block);
      const added = this.#blocks.add({ ...block, groups: 0, isComplete: false });
      await commit(this.#removeUnpacked(block));
      return [parts, added];
    });
    if (!rollup) return;
    // If the block has expired and been swept meanwhile, nothing would ever delete further rows.
    const save = (changes: Changes): Promise<void> =>
      betweenCheckpoints(() => this.#blocks.find(block) && commit(changes));

    let unions = new PackedUnions(this.#rows.type);
    const account = memory.open("unsaved");
    try {
      for await (const page of this.#stored.read(segments, () => true)) {
        if (isCancelled()) return;
        for (const { group, state } of page) unions.add(block.level === 0 ? TOTAL : group, state);
        account.bytes = unions.byteLength;
        if (unions.byteLength <= bytesMax) continue;
        rollup.groups += unions.size;
        await save(this.#add(rollup, [unions]));
        unions = new PackedUnions(this.#rows.type);
      }
      rollup.groups += unions.size;
      await save(this.#finish(rollup, unions));
    } finally {
      account.bytes = 0;
    }
    rollup.isComplete = true;
  }

  /** A rollup without packs, as of format 1, has a row for each group. Scans would read those besides the new packs. */
  async *#removeUnpacked(block: Block): AsyncGenerator<Change[]> {
    if (block.level === 0) return;
    const { keys, table } = this.#rows;
    const [root] = await table.get([packKey(keys.rollup(block, ""))]);
    if (!root) yield* tombstones(table, keys.rollups(block));
  }

  async *#finish(rollup: Rollup, unions: PackedUnions): AsyncGenerator<Change[]> {
    yield* this.#add(rollup, [unions]);
    yield [this.#markerOf(rollup)];
  }

  #markerOf(rollup: Rollup): Change {
    return [this.#rows.keys.block(rollup), pb.RollupState.encode({ groups: rollup.groups }).finish()];
  }

  async *#add(rollup: Rollup, parts: readonly PackedUnions[]): AsyncGenerator<Change[]> {
    const { type, keys, table } = this.#rows;
    const total = unionOf(
      type,
      parts.flatMap((part) => part.total() ?? []),
    );
    if (!total) return;
    const key = keys.rollup(rollup, TOTAL);
    const [before] = await table.get([key]);
    const after = unionWithRow(type, before, total).encode();
    if (differs(before, after)) yield [[key, after]];
    if (rollup.level === 0) return;

    const holders = parts.length > 1 ? await partsByGroup(parts) : undefined;
    const stateOf = (group: string): Operand => {
      const states = (holders?.get(group) ?? parts).map((part) => part.get(group)!);
      return states.length === 1 ? states[0]! : unionOf(type, states)!;
    };
    const groups = holders?.keys() ?? parts[0]!.groups();
    yield* new CellWriter(this.#rows).add([
      { stem: keys.rollup(rollup, ""), window: rollup.start, isNew: !rollup.isComplete, groups, stateOf },
    ]);
  }
}

/** Leaves the cells packed, since all of them as objects would take several times the memory. */
async function partsByGroup(parts: readonly PackedUnions[]): Promise<Map<string, PackedUnions[]>> {
  const byGroup = new Map<string, PackedUnions[]>();
  const slice = new TimeSlice();
  for (const part of parts) {
    for (const groups of pagesOf(part.groups(), GROUPS_PER_SLICE_CHECK)) {
      for (const group of groups) if (!byGroup.get(group)?.push(part)) byGroup.set(group, [part]);
      if (slice.isOver) await slice.next();
    }
  }
  return byGroup;
}
