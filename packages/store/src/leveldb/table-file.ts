// A table file. Each block is followed by a type byte and the CRC of both. A handle is an offset and a size.
//
//   data blocks    filter block    metaindex block       index block          footer
//                                  the filter's handle   the data's handles   the two indexes' handles, a magic number
import { type FileHandle, open } from "node:fs/promises";
import { join } from "node:path";
import { Damage, ifMissing } from "../damage.ts";
import { ByteReader, maskedCrc } from "./encoding.ts";

const FOOTER_BYTES = 48;
const MAGIC = 0xdb4775248b80fb57n;
const TRAILER_BYTES = 5;
const READ_BYTES = 1024 * 1024;

export interface TableFile {
  readonly name: string;
  readonly size: number;
}

interface Handle {
  readonly offset: number;
  readonly size: number;
}

/** Verifies the block checksums that LevelDB writes and classic-level never checks. Calls must not overlap. */
export class TableVerifier {
  readonly #folder: string;
  /** Every read reuses this buffer, since V8 would collect its whole heap for every few dozen MB of dead buffers. */
  #buffer = Buffer.alloc(0);

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** Throws Damage unless every block is as it was written. */
  async verify(table: TableFile): Promise<void> {
    const { name } = table;
    const file = await open(join(this.#folder, name)).catch(ifMissing(name));
    try {
      const { size } = await file.stat();
      if (size !== table.size) throw new Damage(name, `has ${size} bytes, and ${table.size} were written`);
      const footer = await this.#read(file, size - FOOTER_BYTES, FOOTER_BYTES);
      const reader = new ByteReader(footer);
      const indexes = [handleAt(reader), handleAt(reader)];
      const isInside = (index: Handle): boolean => index.offset + index.size + TRAILER_BYTES <= size;
      if (footer.readBigUInt64LE(FOOTER_BYTES - 8) !== MAGIC || !indexes.every(isInside)) {
        throw new Damage(name, "has a broken footer");
      }
      const blocks: Handle[] = [];
      await this.#verifyBlocks(file, name, indexes, (index) => addHandles(index, blocks));
      blocks.sort((a, b) => a.offset - b.offset);
      await this.#verifyBlocks(file, name, blocks);
    } catch (error) {
      throw (error as { code?: string }).code === "EIO" ? new Damage(name, "can't be read (EIO)") : error;
    } finally {
      await file.close();
    }
  }

  async #verifyBlocks(
    file: FileHandle,
    name: string,
    handles: readonly Handle[],
    visit?: (block: Buffer) => void,
  ): Promise<void> {
    let bytes: Buffer = Buffer.alloc(0);
    let start = 0;
    for (const { offset, size } of handles) {
      if (offset < start || offset + size + TRAILER_BYTES > start + bytes.length) {
        start = offset;
        bytes = await this.#read(file, start, Math.max(READ_BYTES, size + TRAILER_BYTES));
      }
      const at = offset - start;
      if (maskedCrc(bytes.subarray(at, at + size + 1)) !== bytes.readUInt32LE(at + size + 1)) {
        throw new Damage(name, `fails its checksum in the block at byte ${offset}`);
      }
      visit?.(bytes.subarray(at, at + size));
    }
  }

  /** The returned bytes are valid only until the next read. */
  async #read(file: FileHandle, position: number, length: number): Promise<Buffer> {
    if (length > this.#buffer.length) this.#buffer = Buffer.allocUnsafeSlow(length);
    let filled = 0;
    while (filled < length) {
      const { bytesRead } = await file.read(this.#buffer, filled, length - filled, position + filled);
      if (bytesRead === 0) break;
      filled += bytesRead;
    }
    return this.#buffer.subarray(0, filled);
  }
}

function handleAt(reader: ByteReader): Handle {
  return { offset: reader.varint(), size: reader.varint() };
}

/** An index block holds entries whose values are handles, then 4 bytes for each restart point, then their count. */
function addHandles(index: Buffer, handles: Handle[]): void {
  const restarts = index.readUInt32LE(index.length - 4);
  const entries = new ByteReader(index.subarray(0, index.length - 4 * (restarts + 1)));
  while (!entries.done) {
    // An entry starts with three lengths: of the key's shared prefix, of the rest of the key, and of the value.
    entries.varint();
    const keyBytes = entries.varint();
    entries.varint();
    entries.skip(keyBytes);
    handles.push(handleAt(entries));
  }
}
