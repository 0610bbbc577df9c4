// `sketchd/sketch`: the sketches' public face. It checks its arguments, which the inner classes leave to their
// callers, and leaves out the calls that only a merger needs.
import * as inner from "@sketchd/sketch";

/** A string is hashed as UTF-8, and a whole number as its decimal text, just as the server does. */
export type Key = string | number | bigint | Uint8Array;

/** A whole number from 0 to 2^64 − 1. Beyond `Number.MAX_SAFE_INTEGER` it must be a bigint. */
export type Id = number | bigint;

/** A count and its 95% confidence interval. */
export interface Estimate {
  readonly count: number;
  readonly lower: number;
  readonly upper: number;
}

export interface SketchError extends Error {
  readonly code: "bad_option" | "incompatible" | "damaged" | "too_large";
}
/** Reports a bad argument, incompatible sketches or invalid bytes. */
export const SketchError: abstract new (...args: never[]) => SketchError = inner.SketchError;

const BATCH_SIZE = 4096;

function refuse(problem: string): never {
  throw new inner.SketchError("bad_option", problem);
}

function wholeOf(value: Id, what: string): Id {
  if (typeof value === "bigint" || Number.isSafeInteger(value)) return value;
  if (Number.isInteger(value)) refuse(`the number ${value} may have lost digits; give it as a bigint`);
  refuse(`${what}, not ${typeof value === "number" || value == null ? value : `of type ${typeof value}`}`);
}

function keyOf(key: Key): string | Uint8Array {
  if (typeof key === "string" || key instanceof Uint8Array) return key;
  return String(wholeOf(key, "a key is a string, a Uint8Array or a whole number"));
}

function idOf(id: Id): Id {
  return wholeOf(id, "an id is a whole number");
}

function bytesOf(bytes: Uint8Array): Uint8Array {
  return ArrayBuffer.isView(bytes) ? bytes : refuse("a serialized sketch must be a Uint8Array");
}

function* batchesOf<Item, Checked>(
  items: Iterable<Item>,
  check: (item: Item) => Checked,
): Generator<Checked[]> {
  if (typeof items === "string" || items instanceof Uint8Array)
    refuse("addAll takes a list; give one key to add");
  let batch: Checked[] = [];
  for (const item of items) {
    if (batch.push(check(item)) < BATCH_SIZE) continue;
    yield batch;
    batch = [];
  }
  yield batch;
}

/** Counts distinct keys in at most 2^precision bytes. The same keys give the same bytes, in any order. */
export class Hll {
  #hll: inner.Hll;

  /** The precision is from 10 to 18, and by default 14. Each step up doubles the size and divides the error by √2. */
  constructor(precision?: number) {
    this.#hll = new inner.Hll(precision);
  }

  static decode(bytes: Uint8Array): Hll {
    return Hll.#of(inner.Hll.decode(bytesOf(bytes)));
  }

  /** Reads what Redis's `GET` returns for a HyperLogLog, or what the server exports as `redis`. */
  static fromRedis(bytes: Uint8Array): Hll {
    return Hll.#of(inner.Hll.fromRedis(bytesOf(bytes)));
  }

  static #of(hll: inner.Hll): Hll {
    const sketch = new Hll();
    sketch.#hll = hll;
    return sketch;
  }

  get precision(): number {
    return this.#hll.precision;
  }

  /** Roughly how much memory the sketch holds. */
  get byteLength(): number {
    return this.#hll.byteLength;
  }

  add(key: Key): void {
    this.#hll.add(keyOf(key));
  }

  /** Is faster than `add` for many keys. */
  addAll(keys: Iterable<Key>): void {
    for (const batch of batchesOf(keys, keyOf)) this.#hll.addHashes(inner.hashKeys(batch));
  }

  /** Adds the keys of another sketch of the same precision. */
  union(other: Hll): void {
    this.#hll.union(other.#hll);
  }

  estimate(): Estimate {
    return this.#hll.estimate();
  }

  /** Estimates how many of this sketch's keys are in each of one or two others too. */
  estimateIntersection(...others: Hll[]): Estimate {
    return this.#hll.estimateIntersection(...others.map((other) => other.#hll));
  }

  /** Estimates how many of this sketch's keys are in none of one or two others. */
  estimateDifference(...others: Hll[]): Estimate {
    return this.#hll.estimateDifference(...others.map((other) => other.#hll));
  }

  encode(): Uint8Array {
    return this.#hll.encode();
  }

  /** Returns a value for Redis's `SET`, or for the server's `merge`. The precision must be 14. */
  toRedis(): Uint8Array {
    return this.#hll.toRedis();
  }
}

export interface WriterOptions {
  /**
   * Names the writer. Each lineage may use up `errorRate`, and by default each object has a random one. To keep adding to
   * a saved filter, always give the same name, and let only one object at a time write under it.
   */
  readonly lineage?: string | undefined;
}

export interface BloomOptions extends WriterOptions {
  /** How many keys to expect. With more, the filter grows and keeps its error rate. */
  readonly capacity: number;
  /** The highest chance that a key that was never added is reported present. */
  readonly errorRate: number;
}

/** Tells whether a key was seen before. It never denies a key that it was given. */
export class Bloom {
  #settled: inner.Bloom;
  /** The keys that came one at a time. In a batch, the processor fetches many keys' blocks at once. */
  #recent: string[] = [];
  readonly #lineage: string | undefined;

  constructor({ capacity, errorRate, lineage }: BloomOptions) {
    if (lineage !== undefined && (typeof lineage !== "string" || lineage === ""))
      refuse("lineage must be a name");
    this.#settled = new inner.Bloom({ capacity, errorRate });
    this.#lineage = lineage;
  }

  static decode(bytes: Uint8Array, { lineage }: WriterOptions = {}): Bloom {
    const filter = new Bloom({ capacity: 1, errorRate: 0.5, lineage });
    filter.#settled = inner.Bloom.decode(bytesOf(bytes));
    return filter;
  }

  /** All the keys, with the recent ones. */
  get #bloom(): inner.Bloom {
    if (this.#recent.length > 0) this.#settle();
    return this.#settled;
  }

  #settle(): void {
    if (this.#recent.length === 1) this.#settled.add(this.#recent[0]!, this.#lineage);
    else this.#settled.addHashes(inner.hashKeys(this.#recent), this.#lineage);
    this.#recent = [];
  }

  /** Roughly how much memory the filter holds. */
  get byteLength(): number {
    return this.#bloom.byteLength;
  }

  add(key: Key): void {
    const checked = keyOf(key);
    // Bytes can't wait, since the caller may change them, and a long text would be kept in memory.
    if (!inner.isShortText(checked)) this.#bloom.add(checked, this.#lineage);
    else if (this.#recent.push(checked) >= inner.BATCH_KEYS) this.#settle();
  }

  /** Is faster than `add` for many keys. */
  addAll(keys: Iterable<Key>): void {
    for (const batch of batchesOf(keys, keyOf)) this.#bloom.addHashes(inner.hashKeys(batch), this.#lineage);
  }

  has(key: Key): boolean {
    return this.#bloom.has(keyOf(key));
  }

  /** Adds another filter's keys. The error rates of different lineages add up. */
  union(other: Bloom): void {
    this.#bloom.union(other.#bloom);
  }

  /** The current chance of a false positive, computed from the bits that are set. */
  measuredErrorRate(): number {
    return this.#bloom.measuredErrorRate();
  }

  encode(): Uint8Array {
    return this.#bloom.encode();
  }
}

export interface RoaringOptions {
  /** Refuses a set that would take more memory, as a few bytes of runs can. The default is 256 MiB. */
  readonly bytesMax?: number | undefined;
}

const ROARING_BYTES_MAX = 256 * 2 ** 20;
const RECENT_IDS_MAX = 32_768;
/** The id of the current call. */
const halves = new Uint32Array(2);

/** An exact set of 64-bit ids. The same ids give the same bytes, in any order. */
export class Bitmap {
  #settled: inner.Bitmap = new inner.Bitmap();
  /** The ids that came one at a time, and wait to be sorted together. */
  readonly #recent = new inner.HashSet();

  static decode(bytes: Uint8Array): Bitmap {
    return Bitmap.#of(inner.Bitmap.decode(bytesOf(bytes)));
  }

  /** Reads the portable 64-bit Roaring format, which the server exports as `roaring`. */
  static fromRoaring(bytes: Uint8Array, { bytesMax = ROARING_BYTES_MAX }: RoaringOptions = {}): Bitmap {
    return Bitmap.#of(inner.Bitmap.fromRoaring(bytesOf(bytes), bytesMax));
  }

  static #of(bitmap: inner.Bitmap): Bitmap {
    const set = new Bitmap();
    set.#settled = bitmap;
    return set;
  }

  /** All the ids, with the recent ones. */
  get #bitmap(): inner.Bitmap {
    if (this.#recent.size > 0) this.#settle();
    return this.#settled;
  }

  #settle(): void {
    this.#settled.addIds(this.#recent.toHashes());
    this.#recent.clear();
  }

  /** Roughly how much memory the bitmap holds. */
  get byteLength(): number {
    return this.#bitmap.byteLength;
  }

  add(id: Id): void {
    inner.idInto(halves, 0, idOf(id));
    this.#recent.add(halves[0]!, halves[1]!);
    if (this.#recent.size >= RECENT_IDS_MAX) this.#settle();
  }

  /** Is faster than `add` for many ids. */
  addAll(ids: Iterable<Id>): void {
    for (const batch of batchesOf(ids, idOf)) this.#bitmap.addIds(inner.idsOf(batch));
  }

  has(id: Id): boolean {
    inner.idInto(halves, 0, idOf(id));
    return this.#recent.has(halves[0]!, halves[1]!) || this.#settled.has(halves[0]!, halves[1]!);
  }

  count(): number {
    return this.#bitmap.count();
  }

  /** Adds another bitmap's ids. */
  union(other: Bitmap): void {
    this.#bitmap.union(other.#bitmap);
  }

  /** Returns a new bitmap of the ids that both have. */
  intersection(other: Bitmap): Bitmap {
    return Bitmap.#of(this.#bitmap.intersection(other.#bitmap));
  }

  /** Returns a new bitmap of the ids that the other lacks. */
  difference(other: Bitmap): Bitmap {
    return Bitmap.#of(this.#bitmap.difference(other.#bitmap));
  }

  encode(): Uint8Array {
    return this.#bitmap.encode();
  }

  /** Writes the portable 64-bit Roaring format, for other libraries or for the server's `merge`. */
  toRoaring(): Uint8Array {
    return this.#bitmap.toRoaring();
  }
}
