// Memory is read a word or a vector at a time, so every buffer that holds text has spare bytes at its end.

const SLACK_BYTES = 32;

let touched: f64 = 0;

/** The memory that the buffers have used so far, which the kernel keeps for as long as it lives. */
export function touchedBytes(): f64 {
  return touched;
}

/**
 * A growable buffer. The allocator never frees, so an address taken before the buffer moved still reads the old
 * content. Growing fourfold keeps the abandoned blocks few, and spare capacity costs nothing until it is used.
 */
export class Bytes {
  start: usize = heap.alloc(SLACK_BYTES);
  length: i32 = 0;
  /** A little more than the greatest length so far. */
  private used: i32 = 0;
  private capacity: i32 = 0;

  /** Appends `count` uninitialized bytes, and returns their address. It is too large to be inlined by default. */
  @inline
  extend(count: i32): usize {
    const length = this.length;
    if (count > this.used - length) this.grow(length + count);
    this.length = length + count;
    return this.start + length;
  }

  /** Discards the content, and returns the address of `count` uninitialized bytes. */
  reset(count: i32): usize {
    this.length = 0;
    return this.extend(count);
  }

  private grow(needed: i32): void {
    if (needed > this.capacity) {
      this.capacity = max(needed * 2, this.capacity * 4);
      const moved = heap.alloc(this.capacity + SLACK_BYTES);
      memory.copy(moved, this.start, this.length);
      this.start = moved;
      this.used = 0;
    }
    const used = min(needed + (needed >> 3), this.capacity);
    touched += used - this.used;
    this.used = used;
  }
}

/** Holds text that had to be rewritten, such as unescaped strings. It is emptied for each event. */
export const scratch = new Bytes();

export function byteAt(at: usize): i32 {
  return load<u8>(at);
}

/** Reads the `count` bytes at `at`, which must be fewer than eight, as one word. */
export function partialWord(at: usize, count: i32): u64 {
  return load<u64>(at) & (((<u64>1) << (<u64>count * 8)) - 1);
}

export function equalBytes(a: usize, b: usize, length: i32): bool {
  for (; length >= 8; length -= 8) {
    if (load<u64>(a) != load<u64>(b)) return false;
    a += 8;
    b += 8;
  }
  return partialWord(a, length) == partialWord(b, length);
}

/** Copies, writing up to 16 bytes too many. For short text this beats memory.copy, which leaves WebAssembly. */
export function copyWithOverrun(to: usize, from: usize, length: i32): void {
  v128.store(to, v128.load(from));
  if (length > 16) for (let i = 16; i < length; i += 16) v128.store(to + i, v128.load(from + i));
}

/** Returns a copy that lives as long as the kernel. */
export function permanentCopy(start: usize, length: i32): usize {
  const copy = heap.alloc(length + SLACK_BYTES);
  memory.copy(copy, start, length);
  return copy;
}

/** How often `byte` occurs in [at, end). */
export function countByte(byte: i32, at: usize, end: usize): i32 {
  let count = 0;
  for (; at < end; at++) count += i32(byteAt(at) == byte);
  return count;
}
