// The headers in a record's body: key, value, header count, and each header's name and value.

interface Headers {
  readonly names: string[];
  /** Where their count begins, and where they do. */
  readonly countAt: number;
  readonly start: number;
}

/** Unset if the body is damaged. */
export function headersOf(body: Uint8Array): Headers | undefined {
  let at = 0;
  const varint = (): number => {
    let value = 0;
    for (let weight = 1; ; weight *= 128) {
      const byte = body[at++] ?? 0;
      value += (byte & 0x7f) * weight;
      if (byte < 0x80) return value % 2 === 0 ? value / 2 : -(value + 1) / 2;
    }
  };
  const field = (): Uint8Array => {
    const length = Math.max(0, varint());
    return body.subarray(at, (at += length));
  };

  field();
  field();
  const [countAt, count, start] = [at, varint(), at];
  const names: string[] = [];
  while (names.length < count && at < body.length) {
    names.push(Buffer.from(field()).toString());
    field();
  }
  return names.length === count && at === body.length ? { names, countAt, start } : undefined;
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
