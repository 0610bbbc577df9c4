// A set of 32-bit numbers as a plain array of bits: number n is bit n % 32 of word n / 32. That is 512 MiB however
// long the input is, and walking it gives the numbers in order. Pages that no number touches take no memory.

const NEWLINE = 0x0a;
const ZERO = 0x30;
const LINE_BYTES_MAX = 11;
const OUTPUT_BYTES = 256 * 1024;
/** Numbers are buffered, since a loop that only sets bits lets the processor fetch many words at once. */
const BUFFERED_MAX = 4096;

const { clz32 } = Math;

export class NumberSet {
  readonly #words = new Int32Array(2 ** 27);
  readonly #buffered = new Uint32Array(BUFFERED_MAX);
  #bufferedCount = 0;

  add(number: number): void {
    this.#buffered[this.#bufferedCount++] = number;
    if (this.#bufferedCount === BUFFERED_MAX) this.#flush();
  }

  /** The numbers as text, in ascending order, one on each line. */
  *lines(): Generator<Buffer> {
    this.#flush();
    for (let index = 0; index < this.#words.length;) {
      const text = Buffer.allocUnsafe(OUTPUT_BYTES + 32 * LINE_BYTES_MAX);
      let length: number;
      [index, length] = this.#fill(text, index);
      if (length > 0) yield text.subarray(0, length);
    }
  }

  /** Writes the numbers in the words from `index` on. Returns the next word's index, and the text's length. */
  #fill(text: Buffer, index: number): [number, number] {
    const words = this.#words;
    let length = 0;
    for (; index < words.length && length < OUTPUT_BYTES; index++) {
      for (let word = words[index]!; word !== 0; word &= word - 1) {
        length = writeLine(text, length, (index * 32 + 31 - clz32(word & -word)) >>> 0);
      }
    }
    return [index, length];
  }

  #flush(): void {
    const [words, buffered] = [this.#words, this.#buffered];
    for (let at = 0; at < this.#bufferedCount; at++) words[buffered[at]! >>> 5]! |= 1 << buffered[at]!;
    this.#bufferedCount = 0;
  }
}

/** Returns the offset after the line. */
function writeLine(text: Buffer, start: number, number: number): number {
  let end = start + 1;
  for (let power = 10; power <= number; power *= 10) end++;
  for (let at = end - 1; at >= start; at--) {
    const tens = (number / 10) >>> 0;
    text[at] = ZERO + number - 10 * tens;
    number = tens;
  }
  text[end] = NEWLINE;
  return end + 1;
}
