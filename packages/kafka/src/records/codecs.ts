import { gunzipSync } from "node:zlib";
import { uncompressSync } from "snappy";
import { ZSTDDecoder } from "zstddec/stream";
import { decompressLz4 } from "./lz4.ts";

/** The limit for one batch, since a megabyte of zstd can decompress to gigabytes. */
export const DECOMPRESSED_BYTES_MAX = 128 * 1024 * 1024;

export const CODECS = { none: 0, gzip: 1, snappy: 2, lz4: 3, zstd: 4 } as const;

const zstd = new ZSTDDecoder();

/** This must have resolved before any zstd batch is decompressed. */
export function loadZstd(): Promise<void> {
  return zstd.init();
}

export function decompress(codec: number, compressed: Uint8Array): Uint8Array {
  if (codec === CODECS.none) return compressed;
  const bytes = Buffer.from(compressed.buffer, compressed.byteOffset, compressed.length);
  switch (codec) {
    case CODECS.gzip:
      return gunzipSync(bytes, { maxOutputLength: DECOMPRESSED_BYTES_MAX, chunkSize: 64 * 1024 });
    case CODECS.snappy:
      return decompressSnappy(bytes);
    case CODECS.lz4:
      return decompressLz4(bytes, checkSize);
    case CODECS.zstd:
      return decompressZstd(bytes);
    default:
      throw new Error(`compression type ${codec} is unknown`);
  }
}

function checkSize(bytes: number): void {
  if (bytes > DECOMPRESSED_BYTES_MAX)
    throw new Error(`it unpacks to more than ${DECOMPRESSED_BYTES_MAX} bytes`);
}

function join(parts: readonly Uint8Array[]): Uint8Array {
  return parts.length === 1 && parts[0] ? parts[0] : Buffer.concat(parts);
}

const XERIAL_MAGIC = Buffer.from("\x82SNAPPY\0", "latin1");
const XERIAL_HEADER_BYTES = 16;

/** librdkafka sends one raw block. Java sends a header, then blocks that each follow their length. */
function decompressSnappy(bytes: Buffer): Uint8Array {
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

/** A block begins with its decompressed size, as a varint. */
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

function decompressZstd(bytes: Buffer): Uint8Array {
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
