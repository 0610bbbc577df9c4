import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";

/** LevelDB has a folder of its own, since it deletes any file beside it that is named like one of its old ones. */
export const FOLDER = "leveldb";
const DAMAGED = "DAMAGED";
const MISSING = "is missing";

/** Corruption: the stored bytes differ from those that were written. */
export class Damage extends Error {
  override readonly name = "Damage";
  readonly isMissing: boolean;

  /** `file` is relative to LevelDB's folder. */
  constructor(file: string, problem: string) {
    super(`${join(FOLDER, file)} ${problem}`);
    this.isMissing = problem === MISSING;
  }
}

/** Records damage that was found while running, since a compaction may erase the evidence before the next start. */
export async function recordDamage(folder: string, damage: Damage): Promise<void> {
  // A failure is harmless: a disk that rejects this write can't complete a compaction either.
  await writeFile(join(folder, DAMAGED), `${damage.message}\n`, { flush: true }).catch(() => {});
}

export async function recordedDamage(folder: string): Promise<Damage | undefined> {
  const text = await unlessMissing(readFile(join(folder, DAMAGED), "utf8"));
  return text === undefined ? undefined : new Damage(DAMAGED, `records an earlier finding (${text.trim()})`);
}

/** A `catch` handler for reading a file that must exist. It reports a missing file as damage. */
export function ifMissing(file: string): (error: unknown) => never {
  return (error) => {
    throw isNotFound(error) ? new Damage(file, MISSING) : error;
  };
}

/** Resolves with undefined if the file that is being read doesn't exist. */
export function unlessMissing<Result>(reading: Promise<Result>): Promise<Result | undefined> {
  return reading.catch((error: unknown) => {
    if (!isNotFound(error)) throw error;
    return undefined;
  });
}

function isNotFound(error: unknown): boolean {
  return (error as { code?: string }).code === "ENOENT";
}
