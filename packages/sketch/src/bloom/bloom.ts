// "Seen before?", with no false negatives, for any number of keys: a Bloom filter that grows by layers, after
// Almeida, Baquero, Preguiça and Hutchison, "Scalable Bloom Filters" (2007).
//
//   sparse hashes    9f03..  41c7..  e2b8..                     a few keys, or keys on their way to a merger
//   lineage "a"      [ full ] [   full   ] [  open . . . . ]    levels 0, 1, 2
//   lineage "b"      [ open ]                                   added by a union
//
// A key is present if any part holds it. ORing two full layers would multiply their error rate, so each writer has a
// *lineage*: a name for its own series of layers, which are the only ones in which it sets bits. A union ORs two copies
// of the same layer, since one is only an earlier state of the other, and keeps all other layers side by side.
import { randomUUID } from "node:crypto";
import { SketchError } from "../errors.ts";
import { type Hashes, hashKeys, type Key } from "../hash.ts";
import { type BloomContents, readBloom, writeBloom } from "./encoding.ts";
import { HashSet } from "./hash-set.ts";
import { BATCH_KEYS, Layer, type LayerSlice, nameOf } from "./layer.ts";
import { type BloomOptions, problemWith, strictest } from "./options.ts";
import { geometryOf, rateOfLayer, sameHashRate, setBitsAt, shareOfLevel, sumOfRates } from "./sizing.ts";

/** The memory that V8 uses for a filter's objects. */
const OVERHEAD_BYTES = 640;

function checked({ capacity, errorRate }: BloomOptions): BloomOptions {
  const problem = problemWith({ capacity, errorRate });
  if (problem) throw new SketchError("bad_option", problem);
  return { capacity, errorRate };
}

/**
 * The most hashes to keep in sparse form, where a key takes about five times the memory that it takes in a layer. The
 * lower bound matches the smallest layer, and the upper bound limits the sort in `encode`.
 */
function sparseMax({ capacity }: BloomOptions): number {
  return Math.min(Math.max(capacity / 8, 1000), 65_000);
}

export class Bloom {
  #options: BloomOptions;
  #sparse = new HashSet();
  #layers: Layer[] = [];
  /** The default lineage. It is never restored: two copies that wrote to the same layers would overfill their union. */
  #ownLineage: string | undefined;
  /** The last limit that was computed, which takes far longer than adding a key. */
  #limit: { layer: Layer; errorRate: number; setBits: number } | undefined;

  constructor(options: BloomOptions) {
    this.#options = checked(options);
  }

  /** Serializes just these hashes in sparse form. Unlike `encode`, it doesn't sort them or remove duplicates. */
  static encodeHashes(options: BloomOptions, hashes: Hashes): Uint8Array {
    return writeBloom({ options: checked(options), hashes, layers: [] });
  }

  /** Validates and copies the bytes. */
  static decode(bytes: Uint8Array): Bloom {
    const { options, hashes, layers } = readBloom(bytes);
    const filter = new Bloom(options);
    filter.#sparse = HashSet.of(hashes);
    filter.#unionLayers(layers);
    return filter;
  }

  /** Roughly how much memory the filter holds. */
  get byteLength(): number {
    return this.#layers.reduce(
      (sum, { bits }) => sum + bits.length,
      OVERHEAD_BYTES + this.#sparse.byteLength,
    );
  }

  /** The number of layers, which is 0 while the filter is sparse. */
  get layerCount(): number {
    return this.#layers.length;
  }

  /**
   * Each lineage may use up `errorRate`, and by default each object has a random lineage of its own. To keep adding to
   * a filter that was saved and decoded, name a lineage, and let only one object at a time write under that name.
   */
  add(key: Key, lineage?: string): void {
    this.addHashes(hashKeys([key]), lineage);
  }

  /** Like `add`, for many keys that are already hashed. They stay sparse until a layer would be smaller. */
  addHashes(hashes: Hashes, lineage: string = (this.#ownLineage ??= randomUUID())): void {
    const sparse = this.#sparse;
    const count = hashes.length / 2;
    let key = 0;
    if (!this.#newestOf(lineage)) {
      const present = new Uint8Array(count);
      this.#markInLayers(hashes, 0, count, present);
      const sizeMax = sparseMax(this.#options);
      for (; key < count && sparse.size <= sizeMax; key++) {
        if (present[key] === 0) sparse.add(hashes[2 * key]!, hashes[2 * key + 1]!);
      }
      if (sparse.size <= sizeMax) return;
    }
    if (sparse.size > 0) {
      this.#addToLayers(sparse.sorted(), 0, lineage);
      sparse.clear();
    }
    this.#addToLayers(hashes, key, lineage);
  }

  /** Adds hashes that stay sparse, however many there are. */
  addSparse(hashes: Hashes): void {
    this.#sparse.addAll(hashes);
  }

  has(key: Key): boolean {
    const present = new Uint8Array(1);
    this.markPresent(hashKeys([key]), present);
    return present[0] === 1;
  }

  /** Sets `present[i]` to 1 if the filter has the i-th hash. It clears none, so several filters can share an array. */
  markPresent(hashes: Hashes, present: Uint8Array): void {
    this.#markInLayers(hashes, 0, hashes.length / 2, present);
    this.#sparse.markPresent(hashes, present);
  }

  /**
   * Adds the keys of another filter, which may be serialized. The other is not modified, and shares no memory with this
   * one. With a `lineage`, its sparse hashes are added as by `addHashes`. Without one they stay sparse, and the result
   * doesn't depend on the order of unions.
   */
  union(filter: Bloom | Uint8Array, lineage?: string): void {
    const { options, hashes, layers } =
      filter instanceof Bloom ? filter.#contents(filter.#sparse.sorted()) : readBloom(filter);
    this.#options = strictest(this.#options, options);
    if (layers.length > 0) this.#unionLayers(layers);
    if (lineage !== undefined) this.addHashes(hashes, lineage);
    else this.addSparse(hashes);
  }

  /** The false-positive rate, computed from the bits that are currently set. */
  measuredErrorRate(): number {
    return this.#layers.map(rateOfLayer).reduce(sumOfRates, sameHashRate(this.#sparse.size));
  }

  encode(): Uint8Array {
    return writeBloom(this.#contents(this.#sparse.sorted()));
  }

  /** Faster than `encode` for many sparse hashes, but equal filters may give different bytes. */
  encodeUnsorted(): Uint8Array {
    return writeBloom(this.#contents(this.#sparse.toHashes()));
  }

  #contents(hashes: Hashes): BloomContents {
    const layers = this.#layers.toSorted((a, b) => (a.name < b.name ? -1 : 1));
    return { options: this.#options, hashes, layers };
  }

  #markInLayers(hashes: Hashes, start: number, end: number, present: Uint8Array, except?: Layer): void {
    for (const layer of this.#layers) if (layer !== except) layer.markPresent(hashes, start, end, present);
  }

  #unionLayers(theirs: readonly LayerSlice[]): void {
    const byName = new Map(this.#layers.map((layer) => [layer.name, layer]));
    for (const slice of theirs) {
      const ours = byName.get(nameOf(slice)) ?? new Layer(slice);
      ours.or(slice);
      byName.set(ours.name, ours);
    }
    this.#layers = [...byName.values()];
  }

  /**
   * Skips a key that another layer holds, so that replayed keys take no memory. That match may be a false positive, and
   * then nothing else records the key. This is safe only because a layer never loses a bit and never leaves its filter:
   * dropping or rebuilding a single layer would cause false negatives.
   */
  #addToLayers(hashes: Hashes, start: number, lineage: string): void {
    const count = hashes.length / 2;
    const present = new Uint8Array(count);
    let newest = this.#newestOf(lineage);
    for (let key = start; key < count;) {
      const end = Math.min(key + BATCH_KEYS, count);
      let open = newest && newest.setBits < this.#setBitsMax(newest) ? newest : undefined;
      // Adding a key that the open layer already holds changes nothing, so that layer need not be checked.
      this.#markInLayers(hashes, key, end, present, open);
      if (!open && present.subarray(key, end).includes(0)) {
        open = newest = this.#grow(lineage, newest ? newest.level + 1 : 0);
      }
      key = open ? open.add(hashes, key, end, present, this.#setBitsMax(open)) : end;
    }
  }

  #setBitsMax(layer: Layer): number {
    const { errorRate } = this.#options;
    if (this.#limit?.layer !== layer || this.#limit.errorRate !== errorRate)
      this.#limit = { layer, errorRate, setBits: setBitsAt(errorRate * shareOfLevel(layer.level), layer) };
    return this.#limit.setBits;
  }

  #grow(lineage: string, level: number): Layer {
    const layer = new Layer({ lineage, level, ...geometryOf(this.#options, level) });
    this.#layers.push(layer);
    return layer;
  }

  #newestOf(lineage: string): Layer | undefined {
    let newest: Layer | undefined;
    for (const layer of this.#layers) {
      if (layer.lineage === lineage && layer.level >= (newest?.level ?? 0)) newest = layer;
    }
    return newest;
  }
}
