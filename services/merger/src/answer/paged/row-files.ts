import { randomUUID } from "node:crypto";
import type { pb } from "@sketchd/proto";
import { LRUCache } from "lru-cache";
import { RowFile } from "./row-file.ts";

/** A file that is evicted, or that nobody has read for this long, is made again if its reader comes back. */
const IDLE_MS_MAX = 600_000;
const FILES_MAX = 64;

/** The sorted rows that a shard keeps until query processes have read them. They hold no memory meanwhile. */
export class RowFiles {
  readonly #kept = new LRUCache<string, RowFile>({
    max: FILES_MAX,
    ttl: IDLE_MS_MAX,
    ttlAutopurge: true,
    dispose: (file) => file.close(),
  });
  #isClosed = false;
  readonly #directory: string;

  constructor(directory: string) {
    this.#directory = directory;
  }

  /** The caller must close the file, or pass it to `keep`. */
  create(pageBytes: number): RowFile {
    return new RowFile(this.#directory, pageBytes);
  }

  /** Returns the first page of a finished file, and keeps it if it has more. */
  keep(file: RowFile): Promise<pb.RowPage.$Properties> {
    return this.#pageOf(randomUUID(), file, 0);
  }

  /** Resolves undefined if the file is gone. */
  async read({ file: name, page, close }: pb.PageCursor): Promise<pb.RowPage.$Properties | undefined> {
    if (close) this.#kept.delete(name);
    const file = this.#kept.get(name);
    return file && this.#pageOf(name, file, page);
  }

  close(): void {
    this.#isClosed = true;
    this.#kept.clear();
  }

  async #pageOf(name: string, file: RowFile, page: number): Promise<pb.RowPage.$Properties> {
    const reading = file.read(page);
    const isLast = page + 1 >= file.pageCount;
    // Setting the same file again restarts its idle time.
    if (!isLast && !this.#isClosed) this.#kept.set(name, file);
    else if (!this.#kept.delete(name)) file.close();
    return { rows: await reading, next: isLast ? undefined : { file: name, page: page + 1 } };
  }
}
