// A stored row is its value, and then the CRC-32 of its whole key in UTF-8 and its value, little-endian.
import { crc32 } from "@node-rs/crc32";

const CHECKSUM_BYTES = 4;
/** A native call costs as much as checksumming this many bytes in JavaScript. */
const NATIVE_FROM_BYTES = 64;
const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  return crc;
});

const scratch = new Uint8Array(1024 * 1024);

/** The returned row is valid only until the next call. */
export function withChecksum(key: string, value: Uint8Array): Uint8Array {
  const { length } = value;
  const size = length + CHECKSUM_BYTES;
  const row = size <= scratch.length ? scratch.subarray(0, size) : new Uint8Array(size);
  row.set(value);
  const checksum = checksumOf(key, value);
  for (let at = 0; at < CHECKSUM_BYTES; at++) row[length + at] = checksum >>> (8 * at);
  return row;
}

/** Returns the row's value, or undefined if the row fails its checksum. */
export function verifiedValue(key: string, row: Uint8Array): Uint8Array | undefined {
  const length = row.length - CHECKSUM_BYTES;
  if (length < 0) return undefined;
  const value = row.subarray(0, length);
  let stored = 0;
  for (let at = 0; at < CHECKSUM_BYTES; at++) stored |= row[length + at]! << (8 * at);
  return stored >>> 0 === checksumOf(key, value) ? value : undefined;
}

function checksumOf(key: string, value: Uint8Array): number {
  let crc = ~crcOfText(key);
  if (value.length >= NATIVE_FROM_BYTES) return crc32(value, ~crc >>> 0);
  for (let at = 0; at < value.length; at++) crc = CRC_TABLE[(crc ^ value[at]!) & 0xff]! ^ (crc >>> 8);
  return ~crc >>> 0;
}

function crcOfText(text: string): number {
  let crc = ~0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code >= 0x80) return crc32(text);
    crc = CRC_TABLE[(crc ^ code) & 0xff]! ^ (crc >>> 8);
  }
  return ~crc;
}
