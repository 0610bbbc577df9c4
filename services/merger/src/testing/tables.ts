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
