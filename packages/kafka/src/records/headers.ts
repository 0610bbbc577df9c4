// The headers in a record's body: key, value, header count, and each header's name and value.
import { RecordCursor } from "@sketchd/core";

interface Headers {
  readonly names: string[];
  /** Where their count begins, and where they do. */
  readonly countAt: number;
  readonly start: number;
}

/** Unset if the body is damaged. */
export function headersOf(body: Uint8Array): Headers | undefined {
  const cursor = new RecordCursor(body);
  cursor.field();
  cursor.field();
  const [countAt, count, start] = [cursor.at, cursor.varint(), cursor.at];
  const names: string[] = [];
  while (names.length < count && cursor.at < body.length) {
    names.push(Buffer.from(cursor.field() ?? []).toString());
    cursor.field();
  }
  return names.length === count && cursor.at === body.length ? { names, countAt, start } : undefined;
}

/** The body with more headers after its own. Unset if it is damaged. */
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

/** With no key and no value. */
export function onlyHeaders(headers: Readonly<Record<string, string>>): Uint8Array {
  const NULL = 1;
  return withHeaders(Uint8Array.of(NULL, NULL, 0), headers)!;
}

function varintOf(length: number): Uint8Array {
  const bytes: number[] = [];
  let rest = 2 * length;
  for (; rest > 0x7f; rest >>>= 7) bytes.push((rest & 0x7f) | 0x80);
  return Uint8Array.of(...bytes, rest);
}
