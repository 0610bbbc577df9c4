// The bridge to assembly/. Sketches live in JavaScript's memory, where they are collected like anything else;
// each call copies its operands into the kernel's scratch space, and its result back.
import { KERNEL_BASE64 } from "../generated/kernel.ts";

interface Kernel {
  readonly memory: { readonly buffer: ArrayBuffer; grow(pages: number): number };
  scratchStart(): number;
  hashInPlace(start: number, length: number): void;
  sortDistinct(start: number, count: number): number;
  unionRegisters(target: number, source: number, length: number): void;
  areRegistersLegal(start: number, length: number, rankMax: number): number;
  orBits(target: number, source: number, length: number): void;
  countBits(start: number, length: number): number;
}

// TypeScript declares this global only along with the DOM.
declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object;
  Instance: new (module: object) => { exports: Kernel };
};

const PAGE_BYTES = 65_536;
/** Layers pass through in pieces that stay in the processor's cache. */
const PIECE_BYTES = 65_536;

const kernel = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(KERNEL_BASE64, "base64"))).exports;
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

/** Sorts signed 32-bit integers in place, and drops repeats. */
export function sortDistinct(values: number[]): void {
  if (values.length < 2) return;
  reserve(values.length * 8);
  const words = scratchWords;
  for (let i = 0; i < values.length; i++) words[i] = values[i]!;
  const count = kernel.sortDistinct(START, values.length);
  for (let i = 0; i < count; i++) values[i] = words[i]!;
  if (count < values.length) values.length = count;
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
