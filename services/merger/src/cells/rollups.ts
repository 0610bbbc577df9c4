// Unions of cells that are stored ahead of the questions: of each group over a block of windows, and of all groups.
//
// A block is rolled up once, after it has ended, so live traffic doesn't rewrite its rows at every checkpoint.
// From then on each checkpoint adds its late cells. A rollup only ever holds keys of its own windows, so one that
// a crash cut short is simply made again over what is there.
import { randomBytes } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import {
  type Block,
  type CellState,
  type Change,
  listAt,
  type RowKeys,
  type Rows,
  type SketchType,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { unionOf } from "./group-unions.ts";
import { PackedUnions } from "./packed-unions.ts";
import { pagesOf } from "./pages.ts";
import { BLOCK_MS, blockOf, Blocks, endOf, type Rollup, type Stretch } from "./blocks.ts";
import { differs, unite } from "./cell-tree.ts";
import type { Changes } from "./cells.ts";
import { type StoredCells, TOTAL } from "./stored-cells.ts";
import type { Windows } from "./windows.ts";

/** Fewer are quick to read, and their rollup would take about as much disk again. */
const STRETCHES_MIN = 3;
const GROUPS_MIN = 16;
const ROWS_PER_PAGE = 256;
const WINDOWS_PER_TURN = 4096;

/** What a shard lends to the making of rollups. */
interface Builder {
  readonly betweenCheckpoints: <Result>(task: () => Result | Promise<Result>) => Promise<Result>;
  readonly commit: (changes: Changes) => Promise<void>;
  /** For unions that are not yet stored. */
  readonly bytesMax: number;
  readonly signal: AbortSignal;
}

export class Rollups {
  readonly series: string;
  /** Until a checkpoint has stored it, every restore would make the rollups again. */
  readonly isNewSeries: boolean;
  readonly #blocks = new Blocks();
  readonly #type: SketchType;
  readonly #keys: RowKeys;
  readonly #table: Rows;
  readonly #windows: Windows;
  readonly #stored: StoredCells;

  constructor(
    type: SketchType,
    keys: RowKeys,
    table: Rows,
    windows: Windows,
    stored: StoredCells,
    series: string,
  ) {
    this.#type = type;
    this.#keys = keys;
    this.#table = table;
    this.#windows = windows;
    this.#stored = stored;
    this.isNewSeries = !series;
    this.series = series || randomBytes(8).toString("hex");
  }

  async restore(): Promise<void> {
    for await (const page of this.#table.range(...this.#keys.between("block", -Infinity, Infinity))) {
      for (const [key, value] of page) {
        const { series, groups } = pb.RollupState.decode(value);
        if (series === this.series) this.#blocks.add({ ...this.#keys.blockOf(key), groups, isWhole: true });
      }
    }
  }

  /** What to read for these windows. A single window has only its total rolled up. */
  cover(windows: readonly number[], cuts: readonly number[], { isTotal }: { isTotal: boolean }): Stretch[] {
    const ascending = [this.#windows.horizon, ...cuts].sort((a, b) => a - b);
    return this.#blocks.cover(windows, ascending, isTotal ? 0 : 1);
  }

  /** Call once the horizon is on record. Until then a restore could still use the rollups behind it. */
  forgetBefore(horizon: number): void {
    this.#blocks.forgetBefore(horizon);
  }

  /** What a checkpoint of these cells changes. The table has nothing yet of the `firstSeen` windows. */
  async *changesFor(
    cells: ReadonlyMap<number, PackedUnions>,
    firstSeen: ReadonlySet<number>,
  ): AsyncGenerator<Change[]> {
    const touched = new Map<Rollup, PackedUnions[]>();
    for (const [window, unions] of cells) {
      if (firstSeen.has(window) && unions.size >= GROUPS_MIN)
        yield [this.#markOf(this.#blocks.add({ ...blockOf(window, 0), groups: 1, isWhole: true }))];
      for (const rollup of this.#blocks.around(window)) listAt(touched, rollup).push(unions);
    }
    for (const [rollup, parts] of touched) yield* this.#add(rollup, parts);
  }

  /** Rolls up the blocks that have ended, the shortest first. */
  async build(builder: Builder): Promise<void> {
    const windows = this.#windows.between(-Infinity, Infinity);
    // The newest window tells how far a backlog has come.
    const endMax = Math.min(Date.now(), windows.at(-1) ?? -Infinity);
    for (const level of BLOCK_MS.keys()) {
      for (const page of pagesOf(windows, WINDOWS_PER_TURN)) {
        for (const start of new Set(page.map((window) => blockOf(window, level).start))) {
          const block = { start, level };
          if (builder.signal.aborted) return;
          if ((level === 0 || endOf(block) <= endMax) && this.#isDue(block))
            await this.#build(block, builder);
        }
        // Mostly nothing is due, so nothing waits for I/O, and there may be a million windows.
        await setImmediate();
      }
    }
  }

  #isDue(block: Block): boolean {
    if (this.#blocks.find(block) || block.start < this.#windows.horizon) return false;
    if (block.level === 0) return this.#windows.storedCellsIn([block.start]) >= GROUPS_MIN;
    return this.#within(block).flat().length >= STRETCHES_MIN;
  }

  #within(block: Block): Stretch[] {
    const ends = [block.start, endOf(block)] as const;
    return this.cover(this.#windows.between(...ends), ends, { isTotal: false });
  }

  async #build(block: Block, { betweenCheckpoints, commit, bytesMax, signal }: Builder): Promise<void> {
    // The cells of earlier checkpoints are read below, and later checkpoints add their own.
    const [stretches, rollup] = await betweenCheckpoints((): [Stretch[], Rollup?] =>
      this.#isDue(block)
        ? [this.#within(block), this.#blocks.add({ ...block, groups: 0, isWhole: false })]
        : [[]],
    );
    if (!rollup) return;
    const save = (changes: Changes): Promise<void> =>
      // Once it has expired and been swept, nothing would delete further rows.
      betweenCheckpoints(() => this.#blocks.find(block) && commit(changes));

    let unions = new PackedUnions(this.#type);
    for await (const page of this.#stored.read(stretches, () => true)) {
      if (signal.aborted) return;
      for (const { group, state } of page) unions.add(block.level === 0 ? TOTAL : group, state);
      if (unions.byteLength <= bytesMax) continue;
      rollup.groups += unions.size;
      await save(this.#add(rollup, [unions]));
      unions = new PackedUnions(this.#type);
    }
    rollup.groups += unions.size;
    await save(this.#finish(rollup, unions));
    rollup.isWhole = true;
  }

  async *#finish(rollup: Rollup, unions: PackedUnions): AsyncGenerator<Change[]> {
    yield* this.#add(rollup, [unions]);
    yield [this.#markOf(rollup)];
  }

  #markOf(rollup: Rollup): Change {
    const state = { series: this.series, groups: rollup.groups };
    return [this.#keys.block(rollup), pb.RollupState.encode(state).finish()];
  }

  async *#add(rollup: Rollup, parts: readonly PackedUnions[]): AsyncGenerator<Change[]> {
    for (const page of pagesOf(this.#rowsOf(rollup, parts), ROWS_PER_PAGE)) {
      const keys = page.map(([group]) => this.#keys.rollup(rollup, group));
      const stored = await this.#table.get(keys);
      yield page.flatMap(([, state], index): Change[] => {
        const after = unite(this.#type, stored[index], state).encode();
        return differs(stored[index], after) ? [[keys[index]!, after]] : [];
      });
    }
  }

  /** Each group once, since a commit's second change to a row would undo its first. */
  *#rowsOf({ level }: Block, parts: readonly PackedUnions[]): Generator<[group: string, state: CellState]> {
    const total = unionOf(
      this.#type,
      parts.flatMap((part) => part.total() ?? []),
    );
    if (total) yield [TOTAL, total];
    if (level === 0) return;
    const byGroup = new Map<string, CellState[]>();
    for (const part of parts) for (const [group, state] of part) listAt(byGroup, group).push(state);
    for (const [group, states] of byGroup)
      yield [group, states.length === 1 ? states[0]! : unionOf(this.#type, states)!];
  }
}
