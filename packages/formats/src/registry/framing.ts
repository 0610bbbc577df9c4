// Schema Registry framing: a zero byte, then the schema's id as a big-endian 32-bit integer.
export const FRAMING_BYTES = 5;

/** Returns undefined if the value is not framed. Schema ids are never negative. */
export function schemaIdOf(value: Uint8Array | undefined): number | undefined {
  if (!value || value.length < FRAMING_BYTES || value[0] !== 0) return undefined;
  const id = (value[1]! << 24) | (value[2]! << 16) | (value[3]! << 8) | value[4]!;
  return id < 0 ? undefined : id;
}
