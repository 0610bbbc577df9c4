import { open } from "node:fs/promises";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { messageOf, SketchdError } from "@sketchd/core";

const CHUNK_BYTES = 1024 * 1024;
const GZIP_MAGIC = Buffer.of(0x1f, 0x8b);

/** What messages call a file. */
export function nameOf(path: string): string {
  return path === "-" ? "standard input" : path;
}

/** A file's bytes, or with `-` those of standard input, unpacked if gzipped. `onRead` hears of them as stored. */
export async function* readInput(path: string, onRead: (bytes: number) => void): AsyncGenerator<Buffer> {
  try {
    const stream =
      path === "-" ? process.stdin : (await open(path)).createReadStream({ highWaterMark: CHUNK_BYTES });
    const stored = counted(stream, onRead);
    const { value: first } = await stored.next();
    if (!first) return;
    const whole = async function* (): AsyncGenerator<Buffer> {
      yield first;
      yield* stored;
    };
    if (!first.subarray(0, GZIP_MAGIC.length).equals(GZIP_MAGIC)) yield* whole();
    // A failure reaches the reader through the last stream.
    else yield* pipeline(whole, createGunzip({ chunkSize: CHUNK_BYTES }), () => {}) as AsyncIterable<Buffer>;
  } catch (cause) {
    throw new SketchdError("bad_request", `cannot read ${nameOf(path)}: ${messageOf(cause)}`, { cause });
  }
}

async function* counted(
  stream: Readable,
  onRead: (bytes: number) => void,
): AsyncGenerator<Buffer, undefined> {
  for await (const chunk of stream as AsyncIterable<Buffer>) {
    onRead(chunk.length);
    yield chunk;
  }
}
