const { port1: nowhere } = new MessageChannel();
nowhere.close();

/**
 * Frees all the memory behind a view now, and leaves every view of it empty. Left to V8, spent buffers pile up
 * until it collects the whole heap for them. In the pipeline benchmark, a worker and a merger then take 15% more CPU
 * time on LZ4 and 9% more on uncompressed events, and peak about a quarter higher (6M events, medians of 5 runs).
 */
export function discard({ buffer }: ArrayBufferView): void {
  // Node cuts small Buffers from a shared pool.
  if (buffer.byteLength <= Buffer.poolSize) return;
  try {
    // Node 20 has no `ArrayBuffer.transfer`, but a closed port takes a buffer too.
    nowhere.postMessage(undefined, [buffer as ArrayBuffer]);
  } catch {
    // It is a native library's, and stays the collector's job.
  }
}
