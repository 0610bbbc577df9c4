import { mkdir, open } from "node:fs/promises";
import { memory } from "@sketchd/async";
import { messageOf } from "@sketchd/core";
import { ClassicLevel } from "classic-level";
import { Damage } from "../damage.ts";
import { currentManifest, verifyFolder } from "./verify.ts";

const MiB = 1024 * 1024;

const MAPPED_TABLES = 64;
/** Two write buffers, the batch that is being written, and the tables of level 0 that wait for a compaction. */
const WRITE_BUFFERS = 7;
/** A write buffer takes a whole batch, and so outgrows its size by about this much. */
const BATCH_EXCESS_BYTES = 4 * MiB;

const LEVEL_OPTIONS = {
  valueEncoding: "view",
  // Sketch bytes are mostly hashes, which don't compress.
  compression: false,
  // The cache serves only table files that are not memory-mapped, as on a 32-bit system.
  cacheSize: 8 * MiB,
  // LevelDB maps each open table file, and the pages that it reads count as resident memory. This is the lowest value
  // that it accepts: it keeps 10 for other files. Its default would let 2 GB be mapped.
  maxOpenFiles: MAPPED_TABLES + 10,
} as const;

/** A write buffer becomes one table of level 0, whatever its size. All other tables have `maxFileSize`. */
function sizesFor(budgetBytes: number): { writeBufferSize: number; maxFileSize: number } {
  const part = (share: number, minMib: number, maxMib: number): number =>
    Math.min(Math.max(Math.floor(budgetBytes * share), minMib * MiB), maxMib * MiB);
  return { writeBufferSize: part(3 / 512, 3, 16), maxFileSize: part(1 / 1024, 1, 2) };
}

/** About how much LevelDB keeps resident under a steady load, in a process with this budget. */
export function diskMemoryBytes(budgetBytes: number): number {
  const { writeBufferSize, maxFileSize } = sizesFor(budgetBytes);
  return MAPPED_TABLES * maxFileSize + WRITE_BUFFERS * (writeBufferSize + BATCH_EXCESS_BYTES);
}

/** The most that one step of an iterator reads. */
export const PAGE_ROWS = 4096;
export const PAGE_BYTES = 1 * MiB;

export type Level = ClassicLevel<string, Uint8Array>;

/** Creates the folder if needed. If any file is damaged, throws Damage and leaves the data untouched. */
export async function openLevel(folder: string): Promise<Level> {
  await mkdir(folder, { recursive: true });
  await checkUnlocked(folder);
  try {
    await verifyFolder(folder);
  } catch (error) {
    // If another process has opened the folder meanwhile, its changing files only look damaged.
    await checkUnlocked(folder);
    throw error;
  }
  const level: Level = new ClassicLevel(folder, { ...LEVEL_OPTIONS, ...sizesFor(memory.limitBytes) });
  try {
    await level.open();
  } catch (error) {
    const cause = causeOf(error);
    if (cause.code !== "LEVEL_CORRUPTION") throw cause;
    // The MANIFEST is the only file that LevelDB's recovery checks more strictly than `verifyFolder` does.
    throw new Damage(await currentManifest(folder), `is refused by LevelDB (${messageOf(cause)})`);
  }
  await syncFolder(folder);
  return level;
}

/** LevelDB doesn't sync its new CURRENT. After a power cut, the old one beside the new journal would look damaged. */
async function syncFolder(folder: string): Promise<void> {
  try {
    const handle = await open(folder);
    await handle.sync().finally(() => handle.close());
  } catch {
    // Not every file system can sync a folder.
  }
}

/** With these options LevelDB takes its lock and then fails before any recovery, whether or not the database exists. */
async function checkUnlocked(folder: string): Promise<void> {
  try {
    await new ClassicLevel(folder, { createIfMissing: false, errorIfExists: true }).open();
  } catch (error) {
    if (causeOf(error).code === "LEVEL_LOCKED") throw causeOf(error);
  }
}

function causeOf(error: unknown): Error & { code?: string } {
  return ((error as Error).cause ?? error) as Error;
}
