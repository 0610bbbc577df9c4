// Reads and adds headers. A record's body is its key, its value, a header count, and each header's name and value.
import { RecordCursor } from "@sketchd/core";
import { writeVarint } from "./encode.ts";

interface Headers {
  readonly names: string[];
  /** The byte offsets of the header count and of the first header. */
  readonly countAt: number;
  readonly start: number;
}

/** Returns undefined if the body is damaged. */
export function headersOf(body: Uint8Array): Headers | undefined {
  const reader = new RecordCursor(body);
  reader.field();
  reader.field();
  const [countAt, count, start] = [reader.at, reader.varint(), reader.at];
  const names: string[] = [];
  while (names.length < count && reader.at < body.length) {
    names.push(Buffer.from(reader.field() ?? []).toString());
    reader.field();
  }
  return names.length === count && reader.at === body.length ? { names, countAt, start } : undefined;
}

/** Returns the body with `more` after its own headers, or undefined if it is damaged. */
export function withHeaders(
  body: Uint8Array,
  more: Readonly<Record<string, string>>,
): Uint8Array | undefined {
  const own = headersOf(body);
  if (!own) return undefined;
  const entries = Object.entries(more);
  return Buffer.concat([
    body.subarray(0, own.countAt),
    varintOf(own.names.length + entries.length),
    body.subarray(own.start),
    ...entries.flat().flatMap((text) => [varintOf(Buffer.byteLength(text)), Buffer.from(text)]),
  ]);
}

/** Returns a body with these headers, a null key and a null value. */
export function onlyHeaders(headers: Readonly<Record<string, string>>): Uint8Array {
  const NULL = 1;
  return withHeaders(Uint8Array.of(NULL, NULL, 0), headers)!;
}

function varintOf(length: number): Uint8Array {
  const bytes = Buffer.allocUnsafe(5);
  return bytes.subarray(0, writeVarint(bytes, 0, length));
}
