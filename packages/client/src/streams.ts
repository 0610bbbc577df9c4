// Reads the answers that are not one JSON document.
import type { Freshness } from "./answers.ts";
import { SketchdError } from "./errors.ts";
import type { Row } from "./options.ts";
import type { Incoming } from "./transport/transport.ts";

/** A stream that fails ends in an unfinished line with the reason. */
const FAILURE = /^\{"error":("(?:[^"\\]|\\.)*")$/;

export async function* rowsIn(ndjson: AsyncIterable<Uint8Array>): AsyncGenerator<Row, void> {
  const decoder = new TextDecoder();
  let rest = "";
  try {
    for await (const chunk of ndjson) {
      const lines = (rest + decoder.decode(chunk, { stream: true })).split("\n");
      rest = lines.pop()!;
      for (const line of lines) yield rowOf(line);
    }
  } catch (error) {
    if (!FAILURE.test(rest)) throw error;
  }
  if (!rest) return;
  const reason = FAILURE.exec(rest)?.[1];
  throw new SketchdError(
    "cut_off",
    reason ? (JSON.parse(reason) as string) : "the rows end in the middle of one; try again",
  );
}

function rowOf(line: string): Row {
  try {
    return JSON.parse(line) as Row;
  } catch {
    throw new SketchdError("bad_answer", "a line of the rows is not JSON");
  }
}

export async function bytesIn(stream: AsyncIterable<Uint8Array>): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  for await (const chunk of stream) chunks.push(chunk);
  const bytes = new Uint8Array(chunks.reduce((sum, { length }) => sum + length, 0));
  let at = 0;
  for (const chunk of chunks) {
    bytes.set(chunk, at);
    at += chunk.length;
  }
  return bytes;
}

export function freshnessIn(response: Incoming): Freshness {
  const header = (name: string): string | undefined => response.header(`sketchd-${name}`);
  const [asOf, gaps, peers, offsets] = ["as-of", "gaps", "peers", "gap-offsets"].map(header);
  if (!asOf)
    throw new SketchdError("bad_answer", "the answer has no header Sketchd-As-Of; a proxy may drop it");
  return {
    complete: header("complete") === "true",
    ...(gaps && { gaps: JSON.parse(gaps) as Freshness["gaps"] }),
    asOf,
    ...(peers && { peers: JSON.parse(peers) as Freshness["peers"] }),
    ...(offsets && { gap: { offsets: Number(offsets), noticedAt: header("gap-noticed-at")! } }),
  };
}
