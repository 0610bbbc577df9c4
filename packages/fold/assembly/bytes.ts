// Memory is read a word or a vector at a time, so everything that holds text ends in slack.

const SLACK_BYTES = 32;

/**
 * Bytes that grow at the end. The allocator frees nothing, so an address taken before the buffer moved still
 * reads what it did; growing fourfold keeps the abandoned blocks few, and room costs nothing until it is used.
 */
export class Bytes {
  start: usize = heap.alloc(SLACK_BYTES);
  length: i32 = 0;
  private capacity: i32 = 0;

  /** Adds `count` bytes of any content, and returns their address. */
  extend(count: i32): usize {
    const length = this.length;
    if (count > this.capacity - length) this.grow(length + count);
    this.length = length + count;
    return this.start + length;
  }

  /** Forgets the content, and returns the address of `count` bytes. */
  reset(count: i32): usize {
    this.length = 0;
    return this.extend(count);
  }

  private grow(needed: i32): void {
    this.capacity = max(needed, this.capacity * 4);
    this.start = heap.realloc(this.start, this.capacity + SLACK_BYTES);
  }
}

/** Texts that had to be rewritten, such as unescaped strings. Emptied for each event. */
export const scratch = new Bytes();

export function byteAt(at: usize): i32 {
  return load<u8>(at);
}

/** The `count` bytes at `at`, fewer than eight, as a word. */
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

/** May write 15 bytes too many. For short texts it beats memory.copy, which leaves WebAssembly. */
export function copyLoosely(to: usize, from: usize, length: i32): void {
  for (let i = 0; i < length; i += 16) v128.store(to + i, v128.load(from + i));
}

/** A copy that lives as long as the kernel. */
export function keep(start: usize, length: i32): usize {
  const copy = heap.alloc(length + SLACK_BYTES);
  memory.copy(copy, start, length);
  return copy;
}
