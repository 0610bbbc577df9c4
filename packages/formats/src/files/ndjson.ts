import { LIMITS } from "@sketchd/core";
import { type Chunks, type Lines, NEWLINE } from "./lines.ts";

/** Lines are yielded in batches of about this size, so that a caller can pause: arrays can expand a batch greatly. */
const BATCH_BYTES = 256 * 1024;
/** Enough of a line for the scanner to see that it is too long. */
const LINE_BYTES_MAX = LIMITS.eventBytes + 8;

/** Splits the chunks at newlines. Only lines that span chunks are copied. */
export async function* readNdjson(chunks: Chunks): AsyncGenerator<Lines> {
  let unfinished: Buffer[] = [];
  let unfinishedBytes = 0;
  for await (const chunk of chunks) {
    const wholeEnd = chunk.lastIndexOf(NEWLINE) + 1;
    let start = 0;
    if (wholeEnd > 0 && unfinished.length > 0) {
      start = chunk.indexOf(NEWLINE) + 1;
      yield { bytes: Buffer.concat([...unfinished, chunk.subarray(0, start)]) };
      [unfinished, unfinishedBytes] = [[], 0];
    }
    while (start < wholeEnd) {
      const end = chunk.indexOf(NEWLINE, start + BATCH_BYTES) + 1 || wholeEnd;
      yield { bytes: chunk.subarray(start, end) };
      start = end;
    }
    if (wholeEnd < chunk.length && unfinishedBytes < LINE_BYTES_MAX) {
      unfinished.push(chunk.subarray(wholeEnd));
      unfinishedBytes += chunk.length - wholeEnd;
    }
  }
  if (unfinished.length > 0) yield { bytes: Buffer.concat([...unfinished, Buffer.of(NEWLINE)]) };
}
