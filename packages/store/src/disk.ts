import { decodeVersioned, FORMAT_VERSION, type Store } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Database } from "./database.ts";

/** The data directory. While it is open, no other process can open it. */
export interface Disk {
  /** The rows kept under a name such as "mirror/3". Stores of different names share no row. */
  store(name: string): Store;
  /** Aborts, with the error as its reason, when a write has failed. No later one is taken. */
  readonly failed: AbortSignal;
  /** Waits for the writes already asked for. */
  close(): Promise<void>;
}

// A store's keys are its name, a zero byte and the caller's key. This one has no zero byte, so it is in no store.
const FORMAT_KEY = "format";

/** Creates the directory if need be. Refuses one that is in use, unwritable, or from a newer release. */
export async function openDisk(directory: string): Promise<Disk> {
  const database = await Database.open(directory);
  try {
    await checkFormat(database, directory);
  } catch (error) {
    await database.close();
    throw error;
  }
  return { store: (name) => storeIn(database, name), failed: database.failed, close: () => database.close() };
}

async function checkFormat(database: Database, directory: string): Promise<void> {
  const [format] = await database.get("", [FORMAT_KEY]);
  if (format) decodeVersioned(pb.DiskFormat, format, `the data directory ${directory}`);
  else await database.write("", [[FORMAT_KEY, pb.DiskFormat.encode({ version: FORMAT_VERSION }).finish()]]);
}

function storeIn(database: Database, name: string): Store {
  const prefix = `${name}\x00`;
  return {
    get: (keys) => database.get(prefix, keys),
    range: (from, to) => database.range(prefix, from, to),
    write: (changes) => database.write(prefix, changes),
    clear: () => database.clear(prefix, `${name}\x01`),
  };
}
