// Opening a data directory recovers its journal and upgrades its format, after which the release that wrote it can't
// start. So `sketchd check` opens a temporary copy.
import { copyFile, mkdir, mkdtemp, readdir, rm, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { SketchdError } from "@sketchd/core";
import { type Disk, openDisk } from "@sketchd/store";

export const LEVELDB_FOLDER = "leveldb";
/** These files are linked, not copied: tables are immutable, and the real lock reveals a running server. */
const LINKED = /\.ldb$|^LOCK$/;

export async function withScratchCopy<Result>(
  dataDir: string,
  use: (disk: Disk) => Promise<Result>,
): Promise<Result> {
  const copy = await mkdtemp(join(tmpdir(), "sketchd-check-"));
  const [from, to] = [resolve(dataDir, LEVELDB_FOLDER), join(copy, LEVELDB_FOLDER)];
  try {
    await mkdir(to);
    for (const name of await readdir(from))
      await (LINKED.test(name) ? symlink : copyFile)(join(from, name), join(to, name));
    const disk = await openDisk(copy);
    return await use(disk).finally(() => disk.close());
  } catch (error) {
    if (!(error instanceof SketchdError)) throw error;
    throw new SketchdError(error.code, error.message.replaceAll(copy, dataDir), { cause: error.cause });
  } finally {
    await rm(copy, { recursive: true });
  }
}
