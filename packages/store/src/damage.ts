import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";

/** LevelDB has a folder of its own, since it deletes any file beside it that is named like one of its old ones. */
export const FOLDER = "leveldb";
const DAMAGED = "DAMAGED";
const MISSING = "is missing";

/** Stored bytes are not those that were written. */
export class Damage extends Error {
  override readonly name = "Damage";
  readonly isMissing: boolean;

  /** `file` is in LevelDB's folder. */
  constructor(file: string, problem: string) {
    super(`${join(FOLDER, file)} ${problem}`);
    this.isMissing = problem === MISSING;
  }
}

/** Makes damage that was found while running last, since a compaction may erase the evidence. */
export async function recordDamage(folder: string, damage: Damage): Promise<void> {
  // A disk that takes no write takes no compaction either.
  await writeFile(join(folder, DAMAGED), `${damage.message}\n`, { flush: true }).catch(() => {});
}

export async function recordedDamage(folder: string): Promise<Damage | undefined> {
  const text = await unlessMissing(readFile(join(folder, DAMAGED), "utf8"));
  return text === undefined ? undefined : new Damage(DAMAGED, `records an earlier finding (${text.trim()})`);
}

/** A handler for the failure to read a file that must exist. */
export function ifMissing(file: string): (error: unknown) => never {
  return (error) => {
    throw isAbsence(error) ? new Damage(file, MISSING) : error;
  };
}

export async function unlessMissing<Result>(reading: Promise<Result>): Promise<Result | undefined> {
  try {
    return await reading;
  } catch (error) {
    if (isAbsence(error)) return undefined;
    throw error;
  }
}

function isAbsence(error: unknown): boolean {
  return (error as { code?: string }).code === "ENOENT";
}
