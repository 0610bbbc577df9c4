import { quotas, UNMETERED_BYTES } from "@sketchd/async";

const BUFFER_BYTES = 256 * 1024;
const POOL_BUFFERS_MAX = 128;

const pool: ArrayBufferLike[] = [];

/**
 * A request body, copied into pooled buffers. Holding on to the socket's own chunks would make V8 collect the whole
 * heap for every 64 MB received, which costs more than folding those bytes does. A small body has a small buffer.
 */
export class PooledBody {
  byteLength = 0;
  readonly #buffers: Buffer[] = [];

  append(chunk: Buffer): void {
    this.#growFirstBuffer(this.byteLength + chunk.length);
    for (let from = 0; from < chunk.length;) {
      if (this.byteLength === this.#buffers.length * BUFFER_BYTES) this.#buffers.push(pooledBuffer());
      const copied = chunk.copy(this.#buffers.at(-1)!, this.byteLength % BUFFER_BYTES, from);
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
    const poolMax = Math.min(POOL_BUFFERS_MAX, quotas.bodies.sizeBytes / BUFFER_BYTES);
    for (const { buffer, length } of this.#buffers.splice(0))
      if (length === BUFFER_BYTES && pool.length < poolMax) pool.push(buffer);
    this.byteLength = 0;
  }

  #growFirstBuffer(bytes: number): void {
    const capacity = this.#buffers[0]?.length ?? 0;
    if (capacity >= Math.min(bytes, BUFFER_BYTES)) return;
    const grown = Math.min(bytes + capacity, UNMETERED_BYTES);
    const larger = bytes > UNMETERED_BYTES ? pooledBuffer() : Buffer.allocUnsafe(grown);
    this.#buffers[0]?.copy(larger, 0, 0, this.byteLength);
    this.#buffers[0] = larger;
  }
}

/** The most memory that a body of this many bytes takes. */
export function memoryOfBody(bytes: number): number {
  return bytes <= UNMETERED_BYTES ? bytes : Math.ceil(bytes / BUFFER_BYTES) * BUFFER_BYTES;
}

function pooledBuffer(): Buffer {
  return Buffer.from(pool.pop() ?? Buffer.allocUnsafeSlow(BUFFER_BYTES).buffer);
}
