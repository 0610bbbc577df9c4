const BUFFER_BYTES = 256 * 1024;
const POOL_BUFFERS_MAX = 128;

const pool: ArrayBufferLike[] = [];

/**
 * A request body, copied into pooled buffers. Holding on to the socket's own chunks would make V8 collect the whole
 * heap for every 64 MB received, which costs more than folding those bytes does.
 */
export class PooledBody {
  byteLength = 0;
  readonly #buffers: Buffer[] = [];

  append(chunk: Buffer): void {
    for (let from = 0; from < chunk.length;) {
      const at = this.byteLength % BUFFER_BYTES;
      if (at === 0)
        this.#buffers.push(Buffer.from(pool.pop() ?? Buffer.allocUnsafeSlow(BUFFER_BYTES).buffer));
      const copied = chunk.copy(this.#buffers.at(-1)!, at, from);
      from += copied;
      this.byteLength += copied;
    }
  }

  /** The chunks are valid until `recycle` is called. */
  get chunks(): Buffer[] {
    return this.#buffers.map((buffer, index) => buffer.subarray(0, this.byteLength - index * BUFFER_BYTES));
  }

  /** Returns a contiguous copy, and recycles the buffers. */
  take(): Buffer {
    const bytes = Buffer.concat(this.chunks);
    this.recycle();
    return bytes;
  }

  /** Returns the buffers to the pool. If this is never called, they are garbage collected. */
  recycle(): void {
    for (const { buffer } of this.#buffers.splice(0)) if (pool.length < POOL_BUFFERS_MAX) pool.push(buffer);
    this.byteLength = 0;
  }
}
