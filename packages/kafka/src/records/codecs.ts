import { gunzipSync } from "node:zlib";
import { uncompressSync } from "snappy";
import { ZSTDDecoder } from "zstddec/stream";
import { unpackLz4 } from "./lz4.ts";

/** Of one batch. A megabyte of zstd can stand for gigabytes. */
export const UNPACKED_BYTES_MAX = 128 * 1024 * 1024;

export const CODECS = { none: 0, gzip: 1, snappy: 2, lz4: 3, zstd: 4 } as const;

const zstd = new ZSTDDecoder();

/** Must have resolved before zstd is unpacked. */
export function loadZstd(): Promise<void> {
  return zstd.init();
}

export function unpack(codec: number, packed: Uint8Array): Uint8Array {
  if (codec === CODECS.none) return packed;
  const bytes = Buffer.from(packed.buffer, packed.byteOffset, packed.length);
  switch (codec) {
    case CODECS.gzip:
      return gunzipSync(bytes, { maxOutputLength: UNPACKED_BYTES_MAX, chunkSize: 64 * 1024 });
    case CODECS.snappy:
      return unpackSnappy(bytes);
    case CODECS.lz4:
      return unpackLz4(bytes, checkSize);
    case CODECS.zstd:
      return unpackZstd(bytes);
    default:
      throw new Error(`compression type ${codec} is unknown`);
  }
}

function checkSize(bytes: number): void {
  if (bytes > UNPACKED_BYTES_MAX) throw new Error(`it unpacks to more than ${UNPACKED_BYTES_MAX} bytes`);
}

function join(parts: readonly Uint8Array[]): Uint8Array {
  return parts.length === 1 && parts[0] ? parts[0] : Buffer.concat(parts);
}

const XERIAL_MAGIC = Buffer.from("\x82SNAPPY\0", "latin1");
const XERIAL_HEADER_BYTES = 16;

/** librdkafka sends one raw block. Java sends a header, then blocks that each follow their length. */
function unpackSnappy(bytes: Buffer): Uint8Array {
  const blocks: Buffer[] = [];
  if (XERIAL_MAGIC.equals(bytes.subarray(0, XERIAL_MAGIC.length))) {
    for (let at = XERIAL_HEADER_BYTES; at < bytes.length;) {
      const end = at + 4 + bytes.readUInt32BE(at);
      blocks.push(bytes.subarray(at + 4, end));
      at = end;
    }
  } else {
    blocks.push(bytes);
  }
  checkSize(blocks.reduce((sum, block) => sum + snappySize(block), 0));
  return join(blocks.map((block) => uncompressSync(block, { asBuffer: true }) as Buffer));
}

/** A block begins with its unpacked size, as a varint. */
function snappySize(block: Buffer): number {
  let size = 0;
  for (let at = 0; at < 5; at++) {
    const byte = block.readUInt8(at);
    size += (byte & 0x7f) * 128 ** at;
    if (byte < 0x80) break;
  }
  return size;
}

/** Each empty frame yields an empty part, but a damaged one yields them for ever. */
const ZSTD_EMPTY_PARTS_MAX = 1000;

function unpackZstd(bytes: Buffer): Uint8Array {
  const parts: Uint8Array[] = [];
  let size = 0;
  let empty = 0;
  for (const part of zstd.decodeStreaming([bytes])) {
    checkSize((size += part.length));
    if (part.length > 0) parts.push(part);
    else if (++empty > ZSTD_EMPTY_PARTS_MAX) throw new Error("it is not valid zstd");
  }
  return join(parts);
}
