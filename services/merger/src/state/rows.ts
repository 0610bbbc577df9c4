// The row keys of a shard's table. They are part of the stored format, so they never change.
//
//   a/NUMBER                     a Deletion, written once its rows are gone
//   s                            the ShardState
//   w/SKETCH/WINDOW              a WindowState: this window has cells
//   c/SKETCH/WINDOW/GROUP        a cell of an HLL or a bitmap, in its own row
//   c/SKETCH/WINDOW/#PATH        a pack of a window's small HLL cells
//   d/SKETCH/WINDOW/GROUP/PATH   a chunk of such a cell, if it has outgrown its row
//   f/SKETCH/WINDOW              the FilterHead of a window's Bloom filter
//   p/SKETCH/WINDOW/LAYER/PAGE   a page of that filter
//   r/SKETCH/WINDOW/PIECE        in format 1, a piece of that whole filter
//   b/SKETCH/START/LEVEL         a RollupState: the marker that this block of windows is rolled up
//   u/SKETCH/START/LEVEL/GROUP   the union of a group's cells in that block; with an empty GROUP, of all groups'
//   u/SKETCH/START/LEVEL/#PATH   a pack of such unions
//   k/KEY                        a StoredKey, which a Redis client made; each of its bytes is one character
//   l/PIECE/KEY                  a further piece of a large StoredKey
//   g/ID and g/ID/LAYER/PAGE     the FilterHead and the pages of a key that is a large filter
//   e/ID                         an empty row, which marks those pages for deletion
//   x/TIME/KEY                   an empty row, which indexes the key by the time when it expires
//
// Windows come before groups, so that a checkpoint writes, a range reads and expiry deletes adjacent keys.

export const SHARD_STATE_KEY = "s";

const KINDS = {
  window: "w",
  cell: "c",
  chunk: "d",
  filter: "f",
  page: "p",
  piece: "r",
  block: "b",
  rollup: "u",
} as const;
type RowKind = keyof typeof KINDS;
export const ROW_KINDS = Object.keys(KINDS) as readonly RowKind[];
const KIND_OF_LETTER = new Map<string, RowKind>(ROW_KINDS.map((kind) => [KINDS[kind], kind]));

/** The marker rows of all sketches. */
export const ALL_BLOCKS: KeyRange = ["b/", "b0"];

/** Has all the rows that can't be derived, and ends before the rollups. */
export const BACKED_UP_ROWS: KeyRange = ["a", "t"];

/** A range of time that can be rolled up. Its level, one digit, gives its length. */
export interface Block {
  readonly start: number;
  readonly level: number;
}

/** Makes every window start positive, so that its hex digits sort as the times do. */
const WINDOW_BIAS = 2 ** 51;
const WINDOW_DIGITS = 13;

/** The first byte of a row that has chunks or packs below it. No encoded state starts with it, as protobuf has no field 0. */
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

/** The key of the root of a window's or a rollup's packs. A digit follows it for each branch. */
export function packKey(stem: string): string {
  return `${stem}#`;
}

export function packsUnder(stem: string): KeyRange {
  return [packKey(stem), `${stem}$`];
}

export function isPackKey(key: string): boolean {
  return !key.endsWith("]") && /#\d*$/.test(key);
}

export type KeyRange = readonly [from: string, to: string];

/** The key of a filter's head, and the start of its pages' keys. */
export interface FilterKeys {
  readonly head: string;
  readonly pages: string;
}

const LAYER_DIGITS = 6;
const PAGE_DIGITS = 4;

/** The start of the keys of one layer's pages. */
export function layerKey({ pages }: FilterKeys, layer: number): string {
  return `${pages}/${layer.toString(16).padStart(LAYER_DIGITS, "0")}`;
}

export function pageKey(layer: string, page: number): string {
  return `${layer}/${page.toString(16).padStart(PAGE_DIGITS, "0")}`;
}

/** The range of `key` and of the keys that continue it with a slash. */
export function rowsUnder(key: string): KeyRange {
  return [key, `${key}0`];
}

const TIME_DIGITS = 14;

/** These rows sort first, so a scan of the table, like its changelog, meets a deletion before the rows that are newer. */
export const deletionRows = {
  key: (number: number): string => `a/${number.toString(16).padStart(TIME_DIGITS, "0")}`,
  numberOf: (key: string): number | undefined =>
    key.startsWith("a/") ? parseInt(key.slice(2), 16) : undefined,
  all: ["a/", "a0"],
} as const;

const REDIS_KINDS = new Map<string, "key" | "piece" | "filter" | "unusedFilter">([
  ["k", "key"],
  ["l", "piece"],
  ["g", "filter"],
  ["e", "unusedFilter"],
]);

export const redisRows = {
  /** Undefined for the index of expiry times, and for any row that is no Redis key's. */
  kindOf: (row: string) => REDIS_KINDS.get(row[0]!),
  key: (key: string): string => `k/${key}`,
  piece: (key: string, index: number): string => `l/${index}/${key}`,
  expiry: (time: number, key: string): string => `x/${time.toString(16).padStart(TIME_DIGITS, "0")}/${key}`,
  readExpiry: (row: string): { time: number; key: string } => ({
    time: parseInt(row.slice(2, 2 + TIME_DIGITS), 16),
    key: row.slice(3 + TIME_DIGITS),
  }),
  filter: (id: string): FilterKeys => ({ head: `g/${id}`, pages: `g/${id}` }),
  readFilter: (row: string): string => row.split("/", 2)[1]!,
  /** The key that a key's row, or a piece of it, belongs to. */
  readKey: (row: string): string => row.slice(row.startsWith("l/") ? row.indexOf("/", 2) + 1 : 2),
  unusedFilter: (id: string): string => `e/${id}`,
  readUnusedFilter: (row: string): string => row.slice(2),
  unusedFilters: ["e/", "e0"],
  expiries: ["x/", "x0"],
} as const;

/** The kind of a row and its sketch's id, or undefined if the row belongs to no sketch. */
export function subjectOf(key: string): { kind: RowKind; id: string } | undefined {
  const [kind, end] = [KIND_OF_LETTER.get(key[0]!), key.indexOf("/", 2)];
  return kind && end > 2 ? { kind, id: key.slice(2, end) } : undefined;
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
    return `${this.chunks(window)}${group}/${path}`;
  }

  /** The start of the keys of a window's chunks. */
  chunks(window: number): string {
    return `${this.#start("chunk", window)}/`;
  }

  filter(window: number): FilterKeys {
    return { head: this.#start("filter", window), pages: this.#start("page", window) };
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
    return [packKey(this.rollup(block, "")), this.rollup(block, "\\")];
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
