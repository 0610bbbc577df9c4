// "Seen before?", with no false negatives, for any number of keys: a Bloom filter that grows by layers, after
// Almeida, Baquero, Preguiça and Hutchison, "Scalable Bloom Filters" (2007).
//
//   loose hashes     9f03..  41c7..  e2b8..                     a few keys, or keys on their way to a merger
//   history "a"      [ full ] [   full   ] [  open . . . . ]    levels 0, 1, 2
//   history "b"      [ open ]                                   came in a union
//
// A key is present if any part holds it. ORing two full layers would multiply their error rate, so each writer
// has a *history*, and sets bits only in the layers of that name. A union ORs the copies of one layer, of which
// one is only an earlier state of the other, and keeps the rest side by side.
import { randomUUID } from "node:crypto";
import { SketchError } from "../errors.ts";
import { type Hashes, hashKeys, type Key } from "../hash.ts";
import { readBloom, writeBloom } from "./encoding.ts";
import { HashSet } from "./hash-set.ts";
import { Layer } from "./layer.ts";
import { type BloomOptions, faultOf } from "./options.ts";
import { geometryOf, sameHashRate } from "./sizing.ts";

/** What V8 spends on a filter's objects. */
const OVERHEAD_BYTES = 640;

function checked({ capacity, errorRate }: BloomOptions): BloomOptions {
  const fault = faultOf({ capacity, errorRate });
  if (fault) throw new SketchError("bad_option", fault);
  return { capacity, errorRate };
}

/**
 * Loose hashes take about eight times the memory that a key takes in a layer. The floor matches the smallest
 * layer; the ceiling bounds the sort in `encode`.
 */
function looseMax({ capacity }: BloomOptions): number {
  return Math.min(Math.max(capacity / 8, 1000), 65_000);
}

export class Bloom {
  #options: BloomOptions;
  #loose = new HashSet();
  #layers: Layer[] = [];
  /** Never encoded: two copies that went on writing to the same layers would overfill them in a union. */
  #ownHistory: string | undefined;

  constructor(options: BloomOptions) {
    this.#options = checked(options);
  }

  /** The sparse form of just these hashes. Unlike `encode`, it spends no time on their order or on repeats. */
  static encodeHashes(options: BloomOptions, hashes: Hashes): Uint8Array {
    return writeBloom({ options: checked(options), hashes, layers: [] });
  }

  /** Checks the bytes, and keeps no view of them. */
  static decode(bytes: Uint8Array): Bloom {
    const { options, hashes, layers } = readBloom(bytes);
    const filter = new Bloom(options);
    filter.#loose = new HashSet(hashes);
    filter.#layers = layers;
    return filter;
  }

  /** About how much memory it holds. */
  get byteLength(): number {
    return this.#layers.reduce((sum, { bits }) => sum + bits.length, OVERHEAD_BYTES + this.#loose.byteLength);
  }

  /**
   * Each history may use up `errorRate`, and each object makes up a history of its own. So name one to carry on
   * with a filter that was saved and decoded, and let only one object at a time write under that name.
   */
  add(key: Key, history: string = (this.#ownHistory ??= randomUUID())): void {
    this.#take(hashKeys([key]), history);
  }

  has(key: Key): boolean {
    const hash = hashKeys([key]);
    return this.#holds(hash[0]!, hash[1]!);
  }

  /** Sets `present[i]` to 1 if it holds the i-th hash. It never clears one, so several filters can share an array. */
  markPresent(hashes: Hashes, present: Uint8Array): void {
    for (let i = 0; 2 * i < hashes.length; i++) {
      if (present[i] === 0 && this.#holds(hashes[2 * i]!, hashes[2 * i + 1]!)) present[i] = 1;
    }
  }

  /**
   * Adds the keys of `other`, which stays as it was and shares no memory with this. With a `history`, loose
   * hashes settle into that history's layers. Without one they stay loose, and the order of unions never shows.
   */
  union(other: Bloom, history?: string): void {
    this.#options = {
      capacity: Math.max(this.#options.capacity, other.#options.capacity),
      errorRate: Math.min(this.#options.errorRate, other.#options.errorRate),
    };
    if (other.#layers.length > 0) this.#unionLayers(other.#layers);
    const { hashes } = other.#loose;
    if (history !== undefined) this.#take(hashes, history);
    else for (let i = 0; i < hashes.length; i += 2) this.#loose.add(hashes[i]!, hashes[i + 1]!);
  }

  /** How often it takes an absent key for present, going by the bits that are set now. */
  measuredErrorRate(): number {
    // Not 1 less the product of the complements: that would round a tiny rate to 0.
    let rate = sameHashRate(this.#loose.size);
    for (const layer of this.#layers) rate += (1 - rate) * layer.measuredErrorRate();
    return rate;
  }

  encode(): Uint8Array {
    const layers = this.#layers.toSorted((a, b) => (a.name < b.name ? -1 : 1));
    return writeBloom({ options: this.#options, hashes: this.#loose.sorted(), layers });
  }

  #holds(low: number, high: number): boolean {
    return anyHolds(this.#layers, low, high) || this.#loose.has(low, high);
  }

  #unionLayers(theirs: readonly Layer[]): void {
    const byName = new Map(this.#layers.map((layer) => [layer.name, layer]));
    for (const layer of theirs) {
      const ours = byName.get(layer.name) ?? new Layer(layer.history, layer.level, layer);
      ours.or(layer.bits);
      byName.set(layer.name, ours);
    }
    this.#layers = [...byName.values()];
  }

  /** Keeps hashes loose until that stops being the smaller form, and from then on settles them. */
  #take(hashes: Hashes, history: string): void {
    const loose = this.#loose;
    let taken = 0;
    if (!this.#newestOf(history)) {
      const sizeMax = looseMax(this.#options);
      for (; taken < hashes.length && loose.size <= sizeMax; taken += 2) {
        const low = hashes[taken]!;
        const high = hashes[taken + 1]!;
        if (!anyHolds(this.#layers, low, high)) loose.add(low, high);
      }
      if (loose.size <= sizeMax) return;
    }
    if (loose.size > 0) {
      this.#settle(loose.hashes, 0, history);
      this.#loose = new HashSet();
    }
    this.#settle(hashes, taken, history);
  }

  /**
   * Skips a key that another layer holds, so that keys sent again take no memory. That "holds" may be a false
   * positive, and then nothing else records the key. This is safe only because a layer never loses a bit and
   * never leaves its filter: whatever drops or rebuilds a single layer would cause false negatives.
   */
  #settle(hashes: Hashes, start: number, history: string): void {
    const { errorRate } = this.#options;
    let newest = this.#newestOf(history);
    for (let i = start; i < hashes.length; i += 2) {
      const low = hashes[i]!;
      const high = hashes[i + 1]!;
      let open = newest?.isFull(errorRate) ? undefined : newest;
      // Adding to the open layer changes nothing if it holds the key, so it need not be asked.
      if (anyHolds(this.#layers, low, high, open)) continue;
      open ??= newest = this.#grow(history, newest ? newest.level + 1 : 0);
      open.add(low, high);
    }
  }

  #grow(history: string, level: number): Layer {
    const layer = new Layer(history, level, geometryOf(this.#options, level));
    this.#layers.push(layer);
    return layer;
  }

  #newestOf(history: string): Layer | undefined {
    let newest: Layer | undefined;
    for (const layer of this.#layers) {
      if (layer.history === history && layer.level >= (newest?.level ?? 0)) newest = layer;
    }
    return newest;
  }
}

/** Asks the later layers first, as they hold most of the keys. */
function anyHolds(layers: readonly Layer[], low: number, high: number, except?: Layer): boolean {
  for (let i = layers.length - 1; i >= 0; i--) {
    const layer = layers[i]!;
    if (layer !== except && layer.has(low, high)) return true;
  }
  return false;
}
