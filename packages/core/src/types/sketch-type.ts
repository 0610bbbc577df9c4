import type { Estimate, Hashes } from "@sketchd/sketch";
import type { z } from "zod";
import type { Layout, SketchDefinition } from "../catalog/definitions.ts";

/** The state of one cell: a set that only grows. */
export interface CellState {
  /** The memory that the state holds. */
  readonly byteLength: number;
  encode(): Uint8Array;
  /** Must be idempotent, commutative and associative, and share no memory with `other`. */
  union(other: this | Uint8Array): void;
}

/** The states of many cells that have few keys, numbered from 0, without an object for each. */
export interface SmallStates {
  readonly byteLength: number;
  /** Checks the state in [start, end) of `bytes`, and adds it to a cell. Returns false, and adds nothing, if it doesn't fit. */
  union(cell: number, bytes: Uint8Array, start: number, end: number): boolean;
  /** Undefined if nothing was added to the cell. */
  encode(cell: number): Uint8Array | undefined;
  /** The union of all the cells. */
  encodeUnion(): Uint8Array | undefined;
}

export interface Membership {
  /** 1 for each hash that is present. */
  readonly present: Uint8Array;
  readonly errorRate: number;
}

/** A search for some keys, through any number of cells or parts of cells. */
export interface Lookup<State> {
  visit(cell: State): void;
  finish(): Membership;
}

/** How a cell is divided by its keys, recursively, until the chunks fit rows. Stored rows depend on it. */
export interface Chunking<State = CellState> {
  /** The number of branches at each level, which is 36 at most. */
  readonly branches: number;
  /** The branch that a key takes at `depth`, counted from 0. */
  branchOf(low: number, high: number, depth: number): number;
  /** The parts, by branch, of a state whose keys all took the same branches above `depth`. */
  divide(state: State, depth: number): ReadonlyMap<number, State>;
}

/** How shards divide and store a type's cells. Stored rows depend on all of it. */
export interface Storage<State = CellState> {
  /** By group, one shard holds all of a group's cells. By key, each holds one cell a window, for all groups. */
  readonly shardBy: "group" | "key";
  /** A cell is stored as its encoded state, or as a Bloom filter in pages, which mergers grow and search themselves. */
  readonly form: "state" | "filter";
  /** Whether a state always fits a row, however many keys it has. Such states are cached, packed and totalled. */
  readonly isBounded: boolean;
  /** Whether unions over blocks of windows, and over all groups, are stored ahead of the questions. */
  readonly hasRollups: boolean;
  /** Without it, each cell that awaits a checkpoint is an object. */
  smallStates?(): SmallStates;
  /** An unbounded state needs it, to fit deltas: encodings of about `pieceBytes` each, whose union is the state. */
  split?(state: State, pieceBytes: number): Iterable<Uint8Array>;
  /** An unbounded state needs it, to fit rows. */
  readonly chunking?: Chunking<State>;
}

/** Counts the keys of `first` that are in all of `rest`, or in none of them, without changing any state. */
export interface Overlap<State> {
  readonly setsMax: number;
  intersect(first: State, rest: readonly State[]): Estimate;
  subtract(first: State, rest: readonly State[]): Estimate;
}

/** Another program's serialization of the same state. */
export interface ExchangeFormat<State, Settings> {
  /** `state` is unset where no cell matched. */
  export(sketch: SketchDefinition<Settings>, state: State | undefined): Uint8Array;
  import(sketch: SketchDefinition<Settings>, bytes: Uint8Array): State;
}

/** All that the pipeline knows about one kind of sketch. */
export interface SketchType<State extends CellState = CellState, Settings = unknown> {
  readonly name: string;
  /** The settings that only this type has, with their defaults. */
  readonly settings: z.ZodObject & z.ZodType<Settings>;
  /** Whether the type takes hashes of any keys, or the keys themselves, which must be unsigned 64-bit integers. */
  readonly keys: "hashes" | "ids";
  readonly storage: Storage<State>;
  /** Whether keeping windows for ever would break the type's error bound. */
  readonly needsRetain: boolean;
  /** Whether its counts and lookups are never wrong. */
  readonly exact: boolean;

  /** The settings that stored cells depend on. They become part of the sketch's signature. */
  signature(settings: Settings): object;
  /** The encoded state of a cell that holds just these keys. They may repeat, and may be reordered in place. */
  fold(sketch: SketchDefinition<Settings>, layout: Layout, hashes: Hashes): Uint8Array;
  /** Checks the bytes, and keeps no view of them. */
  decode(bytes: Uint8Array): State;
  /** Checks the bytes, for a type whose decoded state may be far larger than they are. */
  check?(bytes: Uint8Array): void;

  estimate?(state: State): Estimate;
  readonly overlap?: Overlap<State>;
  lookup?(hashes: Hashes): Lookup<State>;
  readonly formats: ReadonlyMap<string, ExchangeFormat<State, Settings>>;
}

export function canLookUp(type: SketchType): boolean {
  return type.storage.form === "filter" || type.lookup !== undefined;
}
