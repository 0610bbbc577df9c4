import { memory, type TimeSlice } from "@sketchd/async";
import { discard } from "@sketchd/core";
import { type Hashes, HashSet, Hll } from "@sketchd/sketch";

const CHUNK_WORDS = 2 * 32_768;
/** The indexes of all lists may take this much of the share for unsaved state, on top of it. */
const INDEXES_SHARE = 1 / 2;

const indexes = memory.open("caches");

/**
 * Hashes in the order in which they came, repeats included. Appending costs far less than adding to a set, so
 * the set is built only if a lookup needs it.
 */
export class HashList {
  length = 0;
  byteLength = 0;
  indexBytes = 0;
  /** All but the last are full. The first grows to full size, since most windows get few keys. */
  readonly #chunks: Uint32Array[] = [];
  #index: { readonly set: HashSet; length: number } | undefined;
  #isCounted = true;
  #holders = 1;

  static of(hashes: Hashes): HashList {
    return new HashList().append(hashes);
  }

  append(hashes: Hashes): this {
    for (let from = 0; from < hashes.length;) {
      const [number, at] = [Math.floor((2 * this.length) / CHUNK_WORDS), (2 * this.length) % CHUNK_WORDS];
      const part = hashes.subarray(from, from + CHUNK_WORDS - at);
      this.#chunkWithRoom(number, at + part.length).set(part, at);
      from += part.length;
      this.length += part.length / 2;
    }
    return this;
  }

  /** Yields views of the hashes in [start, end). */
  *parts(start = 0, end = this.length): Generator<Hashes, void> {
    for (let word = 2 * start; word < 2 * end;) {
      const at = word % CHUNK_WORDS;
      const part = this.#chunks[(word - at) / CHUNK_WORDS]!.subarray(at, at + 2 * end - word);
      word += part.length;
      yield part;
    }
  }

  /** Yields the hashes, `keysMax` at a time, which must be a multiple of 32,768. The next batch overwrites the last. */
  *batches(keysMax: number): Generator<Hashes, void> {
    const batch = new Uint32Array(2 * Math.min(keysMax, this.length));
    let end = 0;
    for (const part of this.parts()) {
      if (end === batch.length) {
        yield batch;
        end = 0;
      }
      batch.set(part, end);
      end += part.length;
    }
    if (end > 0) yield batch.subarray(0, end);
    discard(batch);
  }

  /** Up to `count` hashes. They are drawn at random, since a stream may repeat its keys in a regular pattern. */
  sample(count: number): Hashes {
    const sample = new Uint32Array(2 * Math.min(count, this.length));
    for (let at = 0; at < sample.length; at += 2) {
      const word = this.length <= count ? at : 2 * Math.floor(Math.random() * this.length);
      sample.set(
        this.#chunks[Math.floor(word / CHUNK_WORDS)]!.subarray(word % CHUNK_WORDS).subarray(0, 2),
        at,
      );
    }
    return sample;
  }

  /** The distinct hashes, unless there are more than `sizeMax`. */
  distinct(sizeMax: number): HashSet | undefined {
    const set = new HashSet();
    for (const part of this.parts()) if (set.addAll(part).size > sizeMax) return void set.clear();
    return set;
  }

  estimateDistinct(): number {
    const hll = new Hll();
    for (const part of this.parts()) hll.addHashes(part);
    return hll.estimate().count;
  }

  /**
   * Indexes the list as far as memory allows. Returns a set that has its first `length` hashes. The set counts as a cache,
   * so that others make room.
   */
  async indexed(slice: TimeSlice): Promise<{ readonly set: HashSet; readonly length: number }> {
    const index = (this.#index ??= { set: new HashSet(), length: 0 });
    for (
      const { length } = this;
      index.length < length && indexes.bytes < INDEXES_SHARE * memory.shareOf("unsaved");
    ) {
      const [part] = this.parts(index.length);
      index.length += part!.length / 2;
      index.set.addAll(part!);
      if (this.#isCounted) this.#countIndex(index.set.byteLength);
      memory.shrinkCaches();
      if (slice.isOver) await slice.next();
    }
    return index;
  }

  /** Keeps the list from being freed until a matching `release`. */
  hold(): void {
    this.#holders++;
  }

  /** The list's maker holds it too. The last release frees its memory at once. */
  release(): void {
    if (--this.#holders > 0) return;
    if (this.byteLength > Buffer.poolSize) this.#chunks.forEach(discard);
    this.#index?.set.clear();
    this.uncount();
  }

  /** Takes the index out of the process's accounts for good. */
  uncount(): void {
    this.#isCounted = false;
    this.#countIndex(0);
  }

  #countIndex(bytes: number): void {
    indexes.bytes += bytes - this.indexBytes;
    this.indexBytes = bytes;
  }

  #chunkWithRoom(number: number, words: number): Uint32Array {
    const chunk = this.#chunks[number];
    if (chunk && chunk.length >= words) return chunk;
    const larger = new Uint32Array(
      number > 0 ? CHUNK_WORDS : Math.min(Math.max(words, 2 * (chunk?.length ?? 0)), CHUNK_WORDS),
    );
    if (chunk) larger.set(chunk);
    this.byteLength += larger.byteLength - (chunk?.byteLength ?? 0);
    return (this.#chunks[number] = larger);
  }
}
