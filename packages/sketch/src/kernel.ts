// The bindings for assembly/. Sketches live on JavaScript's heap, where they are garbage-collected. Each call copies
// its operands into the kernel's scratch space, and its result back.
import { KERNEL_BASE64 } from "../generated/kernel.ts";

interface Kernel {
  readonly memory: { readonly buffer: ArrayBuffer; grow(pages: number): number };
  scratchStart: () => number;
  hashInPlace: (start: number, length: number) => void;
  hashTexts: (slots: number, count: number, text: number) => void;
  sortDistinct: (start: number, count: number) => number;
  unionRegisters: (target: number, source: number, length: number) => void;
  areRegistersLegal: (start: number, length: number, rankMax: number) => number;
  findBlockProbes: (
    probes: number,
    hashes: number,
    count: number,
    seed: number,
    blocks: number,
    blocksPerKey: number,
  ) => void;
  orBits: (target: number, source: number, length: number) => void;
  countBits: (start: number, length: number) => number;
}

/** A block probe is three words: the index of a Bloom block's first word, then a byte for each of its eight lanes. */
export const PROBE_WORDS = 3;

const PAGE_BYTES = 65_536;
/** Layers pass through in pieces that stay in the processor's cache. */
const PIECE_BYTES = 65_536;

const kernel = new WebAssembly.Instance<Kernel>(new WebAssembly.Module(Buffer.from(KERNEL_BASE64, "base64")))
  .exports;
const START = kernel.scratchStart();

let scratch = Buffer.from(kernel.memory.buffer, START);
let scratchWords = new Int32Array(kernel.memory.buffer, START);

function reserve(bytes: number): void {
  if (bytes <= scratch.length) return;
  kernel.memory.grow(Math.ceil((bytes - scratch.length) / PAGE_BYTES));
  scratch = Buffer.from(kernel.memory.buffer, START);
  scratchWords = new Int32Array(kernel.memory.buffer, START);
}

/** Writes the low and the high half of a key's hash at `at`. */
export function hashInto(hashes: Uint32Array, at: number, key: string | Uint8Array): void {
  const isText = typeof key === "string";
  // A UTF-16 unit takes at most three bytes, and the hash reads whole words.
  reserve(key.length * (isText ? 3 : 1) + 8);
  if (!isText) scratch.set(key);
  kernel.hashInPlace(START, isText ? scratch.write(key) : key.length);
  hashes[at] = scratchWords[0]!;
  hashes[at + 1] = scratchWords[1]!;
}

/** Like `hashInto` for each text. Encoding them all in one call takes under half the time. */
export function hashTextsInto(hashes: Uint32Array, at: number, texts: readonly string[]): void {
  // The separator keeps two texts' lone surrogates from making a pair.
  const joined = texts.join(",");
  const textAt = 8 * texts.length;
  reserve(textAt + 3 * joined.length + 8);
  for (let index = 0; index < texts.length; index++) scratchWords[2 * index] = texts[index]!.length;
  scratch.write(joined, textAt);
  kernel.hashTexts(START, texts.length, START + textAt);
  hashes.set(scratchWords.subarray(0, 2 * texts.length), at);
}

/** Returns space for `count` values for `sortDistinct`. It is valid until any other call into the kernel. */
export function sortingSpace(count: number): Int32Array {
  reserve(count * 8);
  return scratchWords;
}

/** Sorts the first `count` values of the sorting space, drops duplicates, and returns how many are left. */
export function sortDistinct(count: number): number {
  return count < 2 ? count : kernel.sortDistinct(START, count);
}

function combine(operation: Kernel["orBits"], target: Uint8Array, source: Uint8Array): void {
  const { length } = target;
  reserve(2 * length);
  scratch.set(target);
  scratch.set(source, length);
  operation(START, START + length, length);
  scratch.copy(target, 0, 0, length);
}

export function unionRegisters(target: Uint8Array, source: Uint8Array): void {
  combine(kernel.unionRegisters, target, source);
}

export function areRegistersLegal(registers: Uint8Array, rankMax: number): boolean {
  reserve(registers.length);
  scratch.set(registers);
  return kernel.areRegistersLegal(START, registers.length, rankMax) === 1;
}

/** Returns the first `probesPerKey` block probes of the hashes in [start, end), valid until any other call into the kernel. */
export function findBlockProbes(
  hashes: Uint32Array,
  start: number,
  end: number,
  layer: { readonly seed: number; readonly blocks: number },
  probesPerKey: number,
): Int32Array {
  const count = end - start;
  const hashesAt = count * probesPerKey * PROBE_WORDS;
  reserve(4 * hashesAt + 8 * count);
  scratchWords.set(2 * count === hashes.length ? hashes : hashes.subarray(2 * start, 2 * end), hashesAt);
  kernel.findBlockProbes(START, START + 4 * hashesAt, count, layer.seed, layer.blocks, probesPerKey);
  return scratchWords;
}

export function orBits(target: Uint8Array, source: Uint8Array): void {
  for (let at = 0; at < target.length; at += PIECE_BYTES) {
    combine(kernel.orBits, target.subarray(at, at + PIECE_BYTES), source.subarray(at, at + PIECE_BYTES));
  }
}

export function countBits(bits: Uint8Array): number {
  reserve(PIECE_BYTES);
  let count = 0;
  for (let at = 0; at < bits.length; at += PIECE_BYTES) {
    const piece = bits.subarray(at, at + PIECE_BYTES);
    scratch.set(piece);
    count += kernel.countBits(START, piece.length);
  }
  return count;
}
