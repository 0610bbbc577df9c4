import { positionAt } from "@sketchd/core";
import { localTables, openDisk } from "@sketchd/store";
import { tempDir, uniqueName } from "@sketchd/test/support";

const lease = {
  partition: 0,
  signal: new AbortController().signal,
  held: () => true,
  confirm: async () => {},
};

/** Gives stores on real LevelDB, which closes after the file's tests. */
export function storesPerFile() {
  let disk;
  beforeAll(async () => (disk = await openDisk(tempDir())));
  afterAll(() => disk.close());
  return () => disk.store(uniqueName("table"));
}

/** Opening a store again is coming back from a crash. */
export const openTable = (store) => localTables(() => store)(lease);

/** Checkpoints, but fails every commit after this many. Resolves with "crashed" if one has failed. */
export async function checkpointUntilCrash({ store, table }, offset, commits) {
  const { commit } = table;
  table.commit = (...args) =>
    commits-- > 0 ? commit.apply(table, args) : Promise.reject(new Error("crash"));
  try {
    await store.checkpoint(positionAt(0, offset));
    table.commit = commit;
  } catch (error) {
    if (error.message !== "crash") throw error;
    return "crashed";
  }
}
