// A journal (LevelDB's write-ahead log) that has lost its last records looks like one whose last write a crash cut
// short. So a file beside it records how far the acknowledged writes reach.
//
//   ACKNOWLEDGED:  the journal's number (6)  its length (6)  CRC (4)
//
// The file is written after the journal is synced, and is not synced itself. After a power cut it may be behind,
// or unreadable, but it is never ahead. So it raises no false alarm.
import { statSync } from "node:fs";
import { constants, type FileHandle, open, readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { crc32c } from "@node-rs/crc32";
import { Damage, unlessMissing } from "../damage.ts";
import { fileName } from "./encoding.ts";

export const ACKNOWLEDGED = "ACKNOWLEDGED";
const AT = { journal: 0, bytes: 6, crc: 12, end: 16 };

interface JournalEnd {
  readonly journal: number;
  readonly bytes: number;
}

/** The numbers of the journals among these file names, oldest first. */
export function journalsAmong(names: readonly string[]): number[] {
  return names
    .filter((name) => /^\d+\.log$/.test(name))
    .map((name) => parseInt(name, 10))
    .sort((a, b) => a - b);
}

/** Returns undefined if the file is missing or broken, which by itself loses no row. */
export async function readAcknowledged(folder: string): Promise<JournalEnd | undefined> {
  const bytes = await unlessMissing(readFile(join(folder, ACKNOWLEDGED)));
  if (bytes?.length !== AT.end || crc32c(bytes.subarray(0, AT.crc)) !== bytes.readUInt32LE(AT.crc)) return;
  return { journal: bytes.readUIntLE(AT.journal, 6), bytes: bytes.readUIntLE(AT.bytes, 6) };
}

export class AcknowledgedFile {
  readonly #folder: string;
  readonly #file: FileHandle;
  #end: JournalEnd = { journal: 0, bytes: 0 };

  private constructor(folder: string, file: FileHandle) {
    this.#folder = folder;
    this.#file = file;
  }

  static async open(folder: string): Promise<AcknowledgedFile> {
    const file = await open(join(folder, ACKNOWLEDGED), constants.O_WRONLY | constants.O_CREAT);
    await file.truncate(AT.end);
    return new AcknowledgedFile(folder, file);
  }

  /** Records the journal's present end. Call it after a synced write, and before the next begins. */
  async advance(): Promise<void> {
    this.#end = await this.#findEnd();
    const record = Buffer.alloc(AT.end);
    record.writeUIntLE(this.#end.journal, AT.journal, 6);
    record.writeUIntLE(this.#end.bytes, AT.bytes, 6);
    record.writeUInt32LE(crc32c(record.subarray(0, AT.crc)), AT.crc);
    await this.#file.write(record, 0, AT.end, 0);
  }

  close(): Promise<void> {
    return this.#file.close();
  }

  async #findEnd(): Promise<JournalEnd> {
    const known = this.#endOf(this.#end.journal);
    if (known && known.bytes > this.#end.bytes) return known;
    // The journal has not grown, so LevelDB may have begun another.
    const newest = Math.max(this.#end.journal, ...journalsAmong(await readdir(this.#folder)));
    const end = this.#endOf(newest);
    if (!end) throw new Damage(fileName(newest, "log"), "is missing");
    return end;
  }

  #endOf(journal: number): JournalEnd | undefined {
    // LevelDB has the file open, so a stat needs no disk access, and going through the thread pool would cost more.
    const stats = statSync(join(this.#folder, fileName(journal, "log")), { throwIfNoEntry: false });
    return stats && { journal, bytes: stats.size };
  }
}
