// The row keys of a shard's table. They are part of the stored format, so they never change.
//
//   s                            the ShardState
//   w/SKETCH/WINDOW              a WindowState: this window has cells
//   c/SKETCH/WINDOW/GROUP        a cell that lives on disk
//   d/SKETCH/WINDOW/GROUP/PATH   a chunk of such a cell, if it has outgrown its row
//   r/SKETCH/WINDOW/PIECE        a piece of a resident cell, which may outgrow any Kafka record
//   b/SKETCH/START/LEVEL         a RollupState: the marker that this block of windows is rolled up
//   u/SKETCH/START/LEVEL/GROUP   the union of a group's cells in that block; with an empty GROUP, of all groups'
//   k/KEY                        a StoredKey, which a Redis client made; each of its bytes is one character
//   l/PIECE/KEY                  a further piece of a large StoredKey
//   l/bytes                      LargeFilters: the memory that the shard's large Redis filters take
//   x/TIME/KEY                   an empty row, which indexes the key by the time when it expires
//
// Windows come before groups, so that a checkpoint writes, a range reads and expiry deletes adjacent keys.

export const SHARD_STATE_KEY = "s";

const KINDS = { window: "w", cell: "c", chunk: "d", piece: "r", block: "b", rollup: "u" } as const;
type RowKind = keyof typeof KINDS;
export const ROW_KINDS = Object.keys(KINDS) as readonly RowKind[];

/** The marker rows of all sketches. */
export const ALL_BLOCKS: KeyRange = ["b/", "b0"];

/** A range of time that can be rolled up. Its level, one digit, gives its length. */
export interface Block {
  readonly start: number;
  readonly level: number;
}

/** Makes every window start positive, so that its hex digits sort as the times do. */
const WINDOW_BIAS = 2 ** 51;
const WINDOW_DIGITS = 13;
const PIECE_DIGITS = 6;

/** The first byte of a row that has chunks below it. No encoded state starts with it, as protobuf has no field 0. */
const BRANCHED = 0;

export function hasBranches(row: Uint8Array | undefined): boolean {
  return row?.[0] === BRANCHED;
}

export function rowWithBranches(state: Uint8Array = new Uint8Array()): Uint8Array {
  return Buffer.concat([Uint8Array.of(BRANCHED), state]);
}

/** The state in a cell's or chunk's own row, if it has one. */
export function stateOfRow(row: Uint8Array): Uint8Array | undefined {
  if (!hasBranches(row)) return row;
  return row.length > 1 ? row.subarray(1) : undefined;
}

type KeyRange = readonly [from: string, to: string];

const TIME_DIGITS = 14;

export const redisRows = {
  key: (key: string): string => `k/${key}`,
  piece: (key: string, index: number): string => `l/${index}/${key}`,
  expiry: (time: number, key: string): string => `x/${time.toString(16).padStart(TIME_DIGITS, "0")}/${key}`,
  readExpiry: (row: string): { time: number; key: string } => ({
    time: parseInt(row.slice(2, 2 + TIME_DIGITS), 16),
    key: row.slice(3 + TIME_DIGITS),
  }),
  largeBytes: "l/bytes",
  expiries: ["x/", "x0"],
} as const;

/** The kind of a row and its sketch's id, or undefined if the row belongs to no sketch. */
export function subjectOf(key: string): { kind: RowKind; id: string } | undefined {
  const [letter, id] = key.split("/", 2);
  const kind = ROW_KINDS.find((each) => KINDS[each] === letter);
  return kind && id ? { kind, id } : undefined;
}

/** Builds and reads the keys of one sketch. */
export class RowKeys {
  readonly #id: string;
  readonly #windowAt: number;
  /** The last window's digits are kept, because rows come a window at a time and formatting hex is slow. */
  #last = { window: NaN, text: "" };

  constructor(id: string) {
    this.#id = id;
    this.#windowAt = `w/${id}/`.length;
  }

  window(window: number): string {
    return this.#start("window", window);
  }

  cell(window: number, group: string): string {
    return `${this.#start("cell", window)}/${group}`;
  }

  chunk(window: number, group: string, path: string): string {
    return `${this.#start("chunk", window)}/${group}/${path}`;
  }

  piece(window: number, index: number): string {
    return `${this.#start("piece", window)}/${index.toString(16).padStart(PIECE_DIGITS, "0")}`;
  }

  block({ start, level }: Block): string {
    return `${this.#start("block", start)}/${level}`;
  }

  blockOf(key: string): Block {
    return { start: this.windowOf(key), level: Number(key.at(-1)) };
  }

  rollup({ start, level }: Block, group: string): string {
    return `${this.#start("rollup", start)}/${level}/${group}`;
  }

  /** The rows of a block's groups, without its total. */
  rollups(block: Block): KeyRange {
    return [this.rollup(block, "["), this.rollup(block, "\\")];
  }

  /** The rows of the windows that start in [from, to). Either may be infinite. */
  between(kind: RowKind, from: number, to: number): KeyRange {
    return [this.#start(kind, from), this.#start(kind, to)];
  }

  windowOf(key: string): number {
    return parseInt(key.slice(this.#windowAt, this.#windowAt + WINDOW_DIGITS), 16) - WINDOW_BIAS;
  }

  /** The group in a cell's, chunk's or rollup's key. It is a JSON array, and the rest of the key has no bracket. */
  groupOf(key: string): string {
    return key.slice(key.indexOf("[", this.#windowAt), key.lastIndexOf("]") + 1);
  }

  #start(kind: RowKind, window: number): string {
    if (window !== this.#last.window) {
      const biased = Math.min(Math.max(window + WINDOW_BIAS, 0), 2 * WINDOW_BIAS - 1);
      this.#last = { window, text: `/${this.#id}/${biased.toString(16).padStart(WINDOW_DIGITS, "0")}` };
    }
    return KINDS[kind] + this.#last.text;
  }
}
