import type { Estimate, Hashes } from "@sketchd/sketch";
import type { z } from "zod";
import type { Layout, SketchDefinition } from "../catalog/definitions.ts";

/** The state of one cell: a set that only grows. */
export interface CellState {
  /** The memory that it holds. */
  readonly byteLength: number;
  encode(): Uint8Array;
  /** Takes a state or its encoding, and later changes to either leave the other alone. A merger passes its shard's lineage. */
  union(other: this | Uint8Array, lineage?: string): void;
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

/** How a cell is cut by its keys, again and again, until the parts fit rows. Stored rows depend on it. */
export interface Chunking<State = CellState> {
  /** 36 at most. */
  readonly branches: number;
  /** Where a key goes at the cut numbered `depth`, from 0. */
  branchOf(low: number, high: number, depth: number): number;
  /** The parts, by branch, of a state whose keys went the same way at all earlier cuts. */
  divide(state: State, depth: number): ReadonlyMap<number, State>;
}

/** How shards divide and store a type's cells. Stored rows depend on all of it. */
export interface Storage<State = CellState> {
  /** By group, one shard holds all of a group's cells. By key, each holds one cell a window, for all groups. */
  readonly shardBy: "group" | "key";
  /** On disk, memory holds only what changed since the last checkpoint. In memory, it holds every cell whole. */
  readonly residence: "disk" | "memory";
  /** Whether a state always fits a row, however many keys it has. Such states are cached, packed and totalled. */
  readonly isBounded: boolean;
  /** Whether unions over blocks of windows, and over all groups, are stored ahead of the questions. */
  readonly hasRollups: boolean;
  /** An unbounded type needs it, to fit deltas: encodings of about `pieceBytes` each, whose union is the state. */
  split?(state: State, pieceBytes: number): Iterable<Uint8Array>;
  /** An unbounded type on disk needs it, to fit rows. */
  readonly chunking?: Chunking<State>;
}

/** Counts of the keys of `first` that are in all of `rest`, or in none. No state changes. */
export interface Overlap<State> {
  readonly setsMax: number;
  intersect(first: State, rest: readonly State[]): Estimate;
  subtract(first: State, rest: readonly State[]): Estimate;
}

/** Another program's bytes for the same state. */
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
  /** What its `Hashes` are: those of any keys, or the keys themselves, which must be unsigned 64-bit integers. */
  readonly keys: "hashes" | "ids";
  readonly storage: Storage<State>;
  /** Whether windows that pile up for ever would break what this type promises. */
  readonly needsRetain: boolean;
  /** Whether its counts and lookups are never wrong. */
  readonly exact: boolean;

  /** Those of the settings that stored cells depend on. */
  signature(settings: Settings): object;
  /** The encoded state of a cell that holds just these keys. They may repeat, and may be reordered in place. */
  fold(sketch: SketchDefinition<Settings>, layout: Layout, hashes: Hashes): Uint8Array;
  /** Checks the bytes, and keeps no view of them. */
  decode(bytes: Uint8Array): State;

  estimate?(state: State): Estimate;
  readonly overlap?: Overlap<State>;
  lookup?(hashes: Hashes): Lookup<State>;
  readonly formats: ReadonlyMap<string, ExchangeFormat<State, Settings>>;
}
