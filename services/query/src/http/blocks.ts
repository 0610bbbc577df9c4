const BLOCK_BYTES = 256 * 1024;
const SPARE_BLOCKS_MAX = 128;

const spares: ArrayBufferLike[] = [];

/**
 * A body, copied into blocks that are used again and again. SketchStore on to a socket's own chunks would make V8
 * collect the whole heap for every 64 MB received, which costs more than folding those bytes does.
 */
export class Blocks {
  byteLength = 0;
  readonly #blocks: Buffer[] = [];

  append(chunk: Buffer): void {
    for (let from = 0; from < chunk.length;) {
      const at = this.byteLength % BLOCK_BYTES;
      if (at === 0)
        this.#blocks.push(Buffer.from(spares.pop() ?? Buffer.allocUnsafeSlow(BLOCK_BYTES).buffer));
      const copied = chunk.copy(this.#blocks.at(-1)!, at, from);
      from += copied;
      this.byteLength += copied;
    }
  }

  /** Good until `recycle`. */
  get chunks(): Buffer[] {
    return this.#blocks.map((block, index) => block.subarray(0, this.byteLength - index * BLOCK_BYTES));
  }

  /** A copy in one piece, after which the blocks are recycled. */
  take(): Buffer {
    const bytes = Buffer.concat(this.chunks);
    this.recycle();
    return bytes;
  }

  /** Optional: blocks that are not given back are collected. */
  recycle(): void {
    for (const { buffer } of this.#blocks.splice(0))
      if (spares.length < SPARE_BLOCKS_MAX) spares.push(buffer);
    this.byteLength = 0;
  }
}
