// What LevelDB's files have in common. The formats are in LevelDB's doc/log_format.md and doc/table_format.md.
import { crc32c } from "@node-rs/crc32";

/** LevelDB stores a CRC rotated and offset, so that the CRC of bytes that contain one is no weaker. */
export function maskedCrc(bytes: Uint8Array): number {
  const crc = crc32c(bytes);
  return (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0;
}

export function fileName(number: number, extension: "ldb" | "log"): string {
  return `${String(number).padStart(6, "0")}.${extension}`;
}

/** Reads varints. Past the end of its bytes, it reads zeros. */
export class ByteReader {
  readonly #bytes: Uint8Array;
  #at = 0;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
  }

  get done(): boolean {
    return this.#at >= this.#bytes.length;
  }

  varint(): number {
    let value = 0;
    for (let weight = 1; ; weight *= 128) {
      const byte = this.#bytes[this.#at++] ?? 0;
      value += (byte & 0x7f) * weight;
      if (byte < 0x80) return value;
    }
  }

  skip(length: number): void {
    this.#at += length;
  }
}
