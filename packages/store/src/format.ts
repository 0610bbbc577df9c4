// The format of a data directory, and the migration of format 1, whose rows have no checksums.
import { decodeVersioned, FORMAT_VERSION, type Logger } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { type Level, PAGE_BYTES, PAGE_ROWS } from "./leveldb/open.ts";
import { withChecksum } from "./row-checksum.ts";

// These keys can't clash with a store's, which contain a zero byte. They have no checksum, so any release can read
// them.
const FORMAT_KEY = "format";
/** This row exists during a migration. Rows up to the key that it holds have their checksums, and later ones don't. */
const MIGRATED_KEY = "migrated";

const put = (key: string, value: Uint8Array) => ({ type: "put", key, value }) as const;

/** Migrates the directory to this release's format, and refuses a newer one. It resumes safely after a crash. */
export async function upgradeFormat(level: Level, directory: string, log: Logger | undefined): Promise<void> {
  const stored = await level.get(FORMAT_KEY);
  const version = stored && decodeVersioned(pb.DiskFormat, stored, `the data directory ${directory}`).version;
  if (version !== FORMAT_VERSION) {
    // The version rises before any row changes, so that an older release never takes a checksum for data.
    const format = put(FORMAT_KEY, pb.DiskFormat.encode({ version: FORMAT_VERSION }).finish());
    const rows = version === 1 ? [format, put(MIGRATED_KEY, Buffer.alloc(0))] : [format];
    await level.batch(rows, { sync: true });
  }
  const migrated = await level.get(MIGRATED_KEY);
  if (!migrated) return;
  log?.info({ directory }, "adding checksums to the rows of the data directory");
  await addChecksums(level, Buffer.from(migrated).toString());
}

async function addChecksums(level: Level, after: string): Promise<void> {
  for (let last = after; ;) {
    // Each page gets a new iterator, since one that stayed open would keep every old table file on disk.
    const iterator = level.iterator({ gt: last, highWaterMarkBytes: PAGE_BYTES });
    const page = await iterator.nextv(PAGE_ROWS).finally(() => iterator.close());
    if (page.length === 0) return level.del(MIGRATED_KEY, { sync: true });
    last = page.at(-1)![0];
    const rows = page
      .filter(([key]) => key.includes("\0"))
      .map(([key, value]) => put(key, withChecksum(key, value).slice()));
    await level.batch([...rows, put(MIGRATED_KEY, Buffer.from(last))], { sync: true });
  }
}
