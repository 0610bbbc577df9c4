// The keys of a shard's table. They are stored, so they never change.
//
//   s                            the ShardState
//   w/SKETCH/WINDOW              a WindowState: this window has cells
//   c/SKETCH/WINDOW/GROUP        a cell that lives on disk
//   d/SKETCH/WINDOW/GROUP/PATH   a chunk of such a cell, if it has outgrown its row
//   r/SKETCH/WINDOW/PIECE        a piece of a resident cell, which may outgrow any Kafka record
//   b/SKETCH/START/LEVEL         a RollupState: this block of windows is rolled up
//   u/SKETCH/START/LEVEL/GROUP   the union of a group's cells in that block; with an empty GROUP, of all groups'
//   k/KEY                        a StoredKey, which a Redis client made; each of its bytes is one character
//   l/PIECE/KEY                  a further piece of one
//   l/bytes                      what the shard's large filters take
//   x/TIME/KEY                   nothing: that key expires then
//
// Windows come before groups, so that a checkpoint writes, a range reads and expiry deletes adjacent keys.

export const SHARD_STATE_KEY = "s";

const KINDS = { window: "w", cell: "c", chunk: "d", piece: "r", block: "b", rollup: "u" } as const;
type RowKind = keyof typeof KINDS;
export const ROW_KINDS = Object.keys(KINDS) as readonly RowKind[];

/** A stretch of time. Its level, one digit, says how long. */
export interface Block {
  readonly start: number;
  readonly level: number;
}

/** Makes every window start positive, so that its hex digits sort as the times do. */
const WINDOW_BIAS = 2 ** 51;
const WINDOW_DIGITS = 13;
const PIECE_DIGITS = 6;

/** The size to cut a large state to. With its group, such a piece fits a row and has room in any run. */
export const PIECE_BYTES = 240 * 1024;

/** Starts a cell's or chunk's row that has chunks below it. No state starts so, since protobuf has no field 0. */
const BRANCHED = 0;

export function hasBranches(row: Uint8Array | undefined): boolean {
  return row?.[0] === BRANCHED;
}

export function rowWithBranches(state: Uint8Array = new Uint8Array()): Uint8Array {
  return Buffer.concat([Uint8Array.of(BRANCHED), state]);
}

/** What a cell's or chunk's row holds itself, if anything. */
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

/** What a key is of, if it is of a sketch. */
export function subjectOf(key: string): { kind: RowKind; id: string } | undefined {
  const [letter, id] = key.split("/", 2);
  const kind = ROW_KINDS.find((each) => KINDS[each] === letter);
  return kind && id ? { kind, id } : undefined;
}

/** Builds and reads the keys of one sketch. */
export class RowKeys {
  readonly #id: string;
  readonly #windowAt: number;
  /** Rows come a window at a time, and hex digits are slow to make. */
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

  /** A block's rows, but for its total. */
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

  /** Of a cell, a chunk or a rollup. A group is a JSON array, and a path has no bracket. */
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
