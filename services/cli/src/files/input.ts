import { open } from "node:fs/promises";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { messageOf, SketchdError } from "@sketchd/core";
import { FILE_FORMATS, formatOf, type Lines, type Member, peek } from "@sketchd/formats";

const CHUNK_BYTES = 1024 * 1024;
const START_BYTES = 1024;
const GZIP_MAGIC = Buffer.of(0x1f, 0x8b);

/** A file's name in messages. */
export function nameOf(path: string): string {
  return path === "-" ? "standard input" : path;
}

/** Reads a file, or standard input for `-`, and decompresses gzip. `onRead` counts the bytes as they are stored. */
export async function* readInput(path: string, onRead: (bytes: number) => void): AsyncGenerator<Buffer> {
  try {
    const stream =
      path === "-" ? process.stdin : (await open(path)).createReadStream({ highWaterMark: CHUNK_BYTES });
    const [start, stored] = await peek(counted(stream, onRead), GZIP_MAGIC.length);
    if (!start.subarray(0, GZIP_MAGIC.length).equals(GZIP_MAGIC)) yield* stored;
    // The callback is empty because an error also destroys the last stream, and so reaches the reader.
    else yield* pipeline(stored, createGunzip({ chunkSize: CHUNK_BYTES }), () => {}) as AsyncIterable<Buffer>;
  } catch (cause) {
    throw new SketchdError("bad_request", `cannot read ${nameOf(path)}: ${messageOf(cause)}`, { cause });
  }
}

/** Reads a file of events in any format as NDJSON. `members` are the fields to take from a CSV or TSV file. */
export async function* readEvents(
  path: string,
  members: readonly Member[],
  onRead: (bytes: number) => void,
): AsyncGenerator<Lines> {
  const [start, chunks] = await peek(readInput(path, onRead), START_BYTES);
  const refuse = (problem: string): SketchdError =>
    new SketchdError("bad_request", `${nameOf(path)}: ${problem}`);
  const text = start.toString("utf8", 0, START_BYTES);
  if (text.slice(0, 64).includes("\0")) throw refuse("it is not text in UTF-8; save it so, as JSON or CSV");
  try {
    yield* FILE_FORMATS[formatOf(path, text, members)](chunks, members);
  } catch (error) {
    throw error instanceof SketchdError && !error.cause ? refuse(error.message) : error;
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
