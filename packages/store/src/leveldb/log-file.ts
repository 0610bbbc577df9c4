// The format of the journals and the MANIFEST: blocks of 32 KiB, and records cut into fragments that fit them.
//
//   fragment:  CRC (4)  length (2)  type (1)  bytes
import { Damage } from "../damage.ts";
import { maskedCrc } from "./encoding.ts";

const BLOCK_BYTES = 32 * 1024;
const HEADER_BYTES = 7;
const TYPE = { full: 1, first: 2, last: 4 };

interface LogFile {
  /** Each record's fragments. */
  readonly records: Buffer[][];
  /** Where the last whole record ends. The rest is damage, or a write that a crash cut short. */
  readonly intactBytes: number;
}

/** Each record is synced before the next begins, so a crash can tear only the last. Any other bad record is damage. */
export function parseLogFile(name: string, bytes: Buffer): LogFile {
  const records: Buffer[][] = [];
  let fragments: Buffer[] = [];
  let intactBytes = 0;
  let isTorn = false;
  for (let block = 0; block < bytes.length; block += BLOCK_BYTES) {
    const blockEnd = Math.min(block + BLOCK_BYTES, bytes.length);
    for (let at = block, end; at + HEADER_BYTES <= blockEnd; at = end) {
      end = at + HEADER_BYTES + bytes.readUInt16LE(at + 4);
      if (end > blockEnd || maskedCrc(bytes.subarray(at + 6, end)) !== bytes.readUInt32LE(at)) {
        // LevelDB's recovery would continue with the next block, and so leave a hole.
        isTorn = true;
        break;
      }
      const type = bytes[at + 6];
      if (type === TYPE.full || type === TYPE.first) {
        if (isTorn) throw new Damage(name, `has a broken record at byte ${intactBytes}`);
        fragments = [];
      }
      fragments.push(bytes.subarray(at + HEADER_BYTES, end));
      if (!isTorn && (type === TYPE.full || type === TYPE.last)) {
        records.push(fragments);
        intactBytes = end;
      }
    }
  }
  return { records, intactBytes };
}
