// Opening a data directory recovers its journal and upgrades its format, after which the release that wrote it
// can't start. So check opens a temporary stand-in.
import { copyFile, mkdir, mkdtemp, readdir, rm, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { SketchdError } from "@sketchd/core";
import { type Disk, openDisk } from "@sketchd/store";

export const LEVELDB_FOLDER = "leveldb";
/** LevelDB never changes a table, and the lock must be the real one, to show a server that is running. */
const LINKED = /\.ldb$|^LOCK$/;

export async function withStandIn<Result>(
  dataDir: string,
  use: (disk: Disk) => Promise<Result>,
): Promise<Result> {
  const standIn = await mkdtemp(join(tmpdir(), "sketchd-check-"));
  const [from, to] = [resolve(dataDir, LEVELDB_FOLDER), join(standIn, LEVELDB_FOLDER)];
  try {
    await mkdir(to);
    for (const name of await readdir(from))
      await (LINKED.test(name) ? symlink : copyFile)(join(from, name), join(to, name));
    const disk = await openDisk(standIn);
    return await use(disk).finally(() => disk.close());
  } catch (error) {
    if (!(error instanceof SketchdError)) throw error;
    throw new SketchdError(error.code, error.message.replaceAll(standIn, dataDir), { cause: error.cause });
  } finally {
    await rm(standIn, { recursive: true });
  }
}
