// "Seen before?", with no false negatives, for any number of keys: a Bloom filter that grows by layers, after
// Almeida, Baquero, Preguiça and Hutchison, "Scalable Bloom Filters" (2007).
//
//   loose hashes     9f03..  41c7..  e2b8..                     a few keys, or keys on their way to a merger
//   lineage "a"      [ full ] [   full   ] [  open . . . . ]    levels 0, 1, 2
//   lineage "b"      [ open ]                                   came in a union
//
// A key is present if any part holds it. ORing two full layers would multiply their error rate, so each writer
// has a *lineage*, and sets bits only in the layers of that name. A union ORs the copies of one layer, of which
// one is only an earlier state of the other, and keeps the rest side by side.
import { randomUUID } from "node:crypto";
import { SketchError } from "../errors.ts";
import { type Hashes, hashKeys, type Key } from "../hash.ts";
import { type Parts, readBloom, writeBloom, writePieces } from "./encoding.ts";
import { HashSet } from "./hash-set.ts";
import { Layer, nameOf, type Stretch } from "./layer.ts";
import { type BloomOptions, faultOf } from "./options.ts";
import { geometryOf, sameHashRate } from "./sizing.ts";

/** What V8 spends on a filter's objects. */
const OVERHEAD_BYTES = 640;
/** Keys go through a layer in runs whose blocks stay in the cache from being fetched to being used. */
const RUN_KEYS = 256;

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
    filter.#loose = new HashSet(hashes.slice());
    filter.#unionLayers(layers);
    return filter;
  }

  /** About how much memory it holds. */
  get byteLength(): number {
    return this.#layers.reduce((sum, { bits }) => sum + bits.length, OVERHEAD_BYTES + this.#loose.byteLength);
  }

  /** 0 while it holds its keys as hashes. */
  get layerCount(): number {
    return this.#layers.length;
  }

  /**
   * Each lineage may use up `errorRate`, and each object makes up a lineage of its own. So name one to carry on
   * with a filter that was saved and decoded, and let only one object at a time write under that name.
   */
  add(key: Key, lineage?: string): void {
    this.addHashes(hashKeys([key]), lineage);
  }

  /** As `add`, for many keys that are hashed already. */
  addHashes(hashes: Hashes, lineage: string = (this.#ownHistory ??= randomUUID())): void {
    this.#take(hashes, lineage);
  }

  has(key: Key): boolean {
    const present = new Uint8Array(1);
    this.markPresent(hashKeys([key]), present);
    return present[0] === 1;
  }

  /** Sets `present[i]` to 1 if it holds the i-th hash. It never clears one, so several filters can share an array. */
  markPresent(hashes: Hashes, present: Uint8Array): void {
    const count = hashes.length / 2;
    this.#markHeld(hashes, 0, count, present);
    if (this.#loose.size === 0) return;
    for (let key = 0; key < count; key++) {
      if (this.#loose.has(hashes[2 * key]!, hashes[2 * key + 1]!)) present[key] = 1;
    }
  }

  /**
   * Adds the keys of another filter, or of its encoding. That stays as it was, and shares no memory with this.
   * With a `lineage`, loose hashes settle into that lineage's layers. Without one they stay loose, and the
   * order of unions never shows.
   */
  union(filter: Bloom | Uint8Array, lineage?: string): void {
    const { options, hashes, layers } =
      filter instanceof Bloom ? filter.#parts(filter.#loose.hashes) : readBloom(filter);
    this.#options = {
      capacity: Math.max(this.#options.capacity, options.capacity),
      errorRate: Math.min(this.#options.errorRate, options.errorRate),
    };
    if (layers.length > 0) this.#unionLayers(layers);
    if (lineage !== undefined) this.#take(hashes, lineage);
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
    return writeBloom(this.#parts(this.#loose.sorted()));
  }

  /** For channels that limit a message's size: encodings of about `pieceBytes` at most, whose union is this filter. */
  encodePieces(pieceBytes: number): Iterable<Uint8Array> {
    return writePieces(this.#parts(this.#loose.sorted()), pieceBytes);
  }

  #parts(hashes: Hashes): Parts {
    const layers = this.#layers.toSorted((a, b) => (a.name < b.name ? -1 : 1));
    return { options: this.#options, hashes, layers };
  }

  #markHeld(hashes: Hashes, start: number, end: number, held: Uint8Array, except?: Layer): void {
    for (const layer of this.#layers) {
      if (layer === except) continue;
      for (let run = start; run < end; run += RUN_KEYS)
        layer.markHeld(hashes, run, Math.min(run + RUN_KEYS, end), held);
    }
  }

  #unionLayers(theirs: readonly Stretch[]): void {
    const byName = new Map(this.#layers.map((layer) => [layer.name, layer]));
    for (const stretch of theirs) {
      const ours = byName.get(nameOf(stretch)) ?? new Layer(stretch.lineage, stretch.level, stretch);
      ours.or(stretch);
      byName.set(ours.name, ours);
    }
    this.#layers = [...byName.values()];
  }

  /** Keeps hashes loose until that stops being the smaller form, and from then on settles them. */
  #take(hashes: Hashes, lineage: string): void {
    const loose = this.#loose;
    const count = hashes.length / 2;
    let key = 0;
    if (!this.#newestOf(lineage)) {
      const held = new Uint8Array(count);
      this.#markHeld(hashes, 0, count, held);
      const sizeMax = looseMax(this.#options);
      for (; key < count && loose.size <= sizeMax; key++) {
        if (held[key] === 0) loose.add(hashes[2 * key]!, hashes[2 * key + 1]!);
      }
      if (loose.size <= sizeMax) return;
    }
    if (loose.size > 0) {
      this.#settle(loose.hashes, 0, lineage);
      this.#loose = new HashSet();
    }
    this.#settle(hashes, key, lineage);
  }

  /**
   * Skips a key that another layer holds, so that keys sent again take no memory. That "holds" may be a false
   * positive, and then nothing else records the key. This is safe only because a layer never loses a bit and
   * never leaves its filter: whatever drops or rebuilds a single layer would cause false negatives.
   */
  #settle(hashes: Hashes, start: number, lineage: string): void {
    const { errorRate } = this.#options;
    const count = hashes.length / 2;
    const held = new Uint8Array(count);
    let newest = this.#newestOf(lineage);
    for (let key = start; key < count;) {
      const end = Math.min(key + RUN_KEYS, count);
      let open = newest?.isFull(errorRate) ? undefined : newest;
      // Adding to the open layer changes nothing if it holds the key, so it need not be asked.
      this.#markHeld(hashes, key, end, held, open);
      if (!open && held.subarray(key, end).includes(0)) {
        open = newest = this.#grow(lineage, newest ? newest.level + 1 : 0);
      }
      key = open ? open.add(hashes, key, end, held, errorRate) : end;
    }
  }

  #grow(lineage: string, level: number): Layer {
    const layer = new Layer(lineage, level, geometryOf(this.#options, level));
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
