import { rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { type Logger, messageOf, SketchdError, type SnapshotStore } from "@sketchd/core";
import { Damage, FOLDER } from "./damage.ts";
import { Database, type ErrorTexts } from "./database.ts";
import { upgradeFormat } from "./format.ts";
import { AcknowledgedFile } from "./leveldb/acknowledged.ts";
import { openLevel } from "./leveldb/open.ts";

/** The data directory. It is locked against other processes while it is open. */
export interface Disk {
  /** The rows kept under a name such as "mirror/3". Stores of different names share no row. */
  store(name: string): SnapshotStore;
  /** Aborts, with the error as its reason, when a write has failed or damage is found. Later writes are rejected. */
  readonly failed: AbortSignal;
  /** Waits for pending writes. */
  close(): Promise<void>;
}

const SET_ASIDE = `${FOLDER}.damaged`;

/**
 * Opens a directory that holds the only copy, and creates it if need be. Refuses one that is damaged, in use,
 * unwritable, or from a newer release.
 */
export async function openDisk(directory: string, log?: Logger): Promise<Disk> {
  const texts = errorTextsFor(
    directory,
    "restore the directory from a backup, or move it away to start empty",
  );
  try {
    return await open(texts, log);
  } catch (error) {
    throw openError(texts, error);
  }
}

/** Like `openDisk`, for a directory of mirrors. A damaged one is set aside, and the disk opens empty. */
export async function openMirrorDisk(directory: string, log: Logger): Promise<Disk> {
  const texts = errorTextsFor(directory, "restart sketchd, which will rebuild it from Kafka");
  try {
    return await open(texts, log).catch(async (error: unknown) => {
      if (!(error instanceof Damage)) throw error;
      // The files are kept, in case Kafka has lost the state. One rename can't leave a half-cleared store.
      const aside = join(directory, SET_ASIDE);
      await rm(aside, { recursive: true, force: true });
      await rename(join(directory, FOLDER), aside);
      const outcome = `rebuilding it from Kafka; the damaged files are in ${aside}, which you can delete`;
      log.warn({ directory }, errorTextsFor(directory, outcome).describe(error));
      return open(texts, log);
    });
  } catch (error) {
    throw openError(texts, error);
  }
}

async function open(texts: ErrorTexts, log: Logger | undefined): Promise<Disk> {
  const level = await openLevel(join(texts.directory, FOLDER));
  try {
    await upgradeFormat(level, texts.directory, log);
    const database = new Database(level, await AcknowledgedFile.open(level.location), texts);
    return {
      store: (name) => storeIn(database, name),
      failed: database.failed,
      close: () => database.close(),
    };
  } catch (error) {
    await level.close();
    throw error;
  }
}

function errorTextsFor(directory: string, remedy: string): ErrorTexts {
  return {
    directory,
    describe: (damage) => `the data directory ${directory} is damaged: ${damage.message}; ${remedy}`,
  };
}

function openError(texts: ErrorTexts, cause: unknown): SketchdError {
  if (cause instanceof SketchdError) return cause;
  if (cause instanceof Damage) return new SketchdError("unreadable", texts.describe(cause), { cause });
  const what = `the data directory ${texts.directory}`;
  const problem =
    (cause as { code?: string }).code === "LEVEL_LOCKED"
      ? `${what} is in use by another process; give each its own --data-dir`
      : `can't use ${what}: ${messageOf(cause)}`;
  return new SketchdError("bad_config", problem, { cause });
}

/** A store's keys are its name, a zero byte and the caller's key. */
function storeIn(database: Database, name: string): SnapshotStore {
  const prefix = `${name}\x00`;
  return {
    get: (keys) => database.get(prefix, keys),
    range: (from, to) => database.range(prefix, from, to),
    write: (changes) => database.write(prefix, changes),
    snapshot: () => database.snapshot(prefix),
    clear: () => database.clear(prefix, `${name}\x01`),
  };
}
