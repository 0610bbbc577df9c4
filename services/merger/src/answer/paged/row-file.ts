import { randomUUID } from "node:crypto";
import { type FileHandle, open, statfs, unlink } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, SketchdError } from "@sketchd/core";
import { pb } from "@sketchd/proto";

/** A full disk stops the merger, so these files leave this much of it free, or this share of a small one. */
const RESERVE = { bytes: 2 ** 30, share: 1 / 20 };
const SPACE_CHECK_BYTES = 2 ** 20;
/** About what an encoded row takes besides its group and its state. */
const OVERHEAD_BYTES = { state: 8, estimate: 32 };

/**
 * A list of rows in pages. Full pages go to a temporary file, which is unlinked as soon as it is open, so that the system
 * frees it however the process ends. A list that never fills a page has no file.
 */
export class RowFile {
  /** The size of the largest page so far. */
  pageBytesMax = 0;
  #rows: pb.Row.$Properties[] = [];
  #rowBytes = 0;
  #file: FileHandle | undefined;
  /** Where each stored page starts, and where the last one ends. */
  readonly #offsets = [0];
  #checkedTo = 0;
  readonly #directory: string;
  readonly #pageBytes: number;

  constructor(directory: string, pageBytes: number) {
    this.#directory = directory;
    this.#pageBytes = pageBytes;
  }

  /** It is at least 1, since the rows in memory count as a page unless they follow stored ones and are none. */
  get pageCount(): number {
    return Math.max(this.#offsets.length - (this.#rows.length > 0 ? 0 : 1), 1);
  }

  /** Returns whether the page is full, and `flush` is due. */
  add(row: pb.Row.$Properties): boolean {
    this.#rows.push(row);
    this.#rowBytes +=
      row.group!.length + (row.state ? OVERHEAD_BYTES.state + row.state.length : OVERHEAD_BYTES.estimate);
    this.pageBytesMax = Math.max(this.pageBytesMax, this.#rowBytes);
    return this.#rowBytes >= this.#pageBytes;
  }

  /** Moves the rows that are in memory to the file. */
  async flush(): Promise<void> {
    if (this.#rows.length === 0) return;
    const [bytes, start] = [this.#encoded(), this.#offsets.at(-1)!];
    [this.#rows, this.#rowBytes] = [[], 0];
    try {
      if (start + bytes.length > this.#checkedTo)
        await this.#requireSpace(start, bytes.length + SPACE_CHECK_BYTES);
      await (this.#file ??= await this.#create()).appendFile(bytes);
    } catch (cause) {
      const problem = `can't write the question's rows to a temporary file in ${this.#directory}`;
      throw new SketchdError("unavailable", `${problem}: ${messageOf(cause)}`, { cause });
    }
    this.#offsets.push(start + bytes.length);
  }

  /** Returns an encoded RowList. */
  async read(page: number): Promise<Uint8Array> {
    const [start = 0, end] = [this.#offsets[page], this.#offsets[page + 1]];
    if (end === undefined) return this.#encoded();
    const { buffer, bytesRead } = await this.#file!.read(Buffer.allocUnsafe(end - start), {
      position: start,
    });
    if (bytesRead < buffer.length)
      throw new Error("a temporary file of rows is shorter than what was written");
    return buffer;
  }

  /** A read that is running still ends. */
  close(): void {
    this.#file?.close().catch(() => undefined);
  }

  #encoded(): Uint8Array {
    return pb.RowList.encode({ rows: this.#rows }).finish();
  }

  async #create(): Promise<FileHandle> {
    const path = join(this.#directory, `rows-${randomUUID()}.tmp`);
    const file = await open(path, "ax+", 0o600);
    await unlink(path).catch(async (error: unknown) => {
      await file.close();
      throw error;
    });
    return file;
  }

  async #requireSpace(start: number, bytes: number): Promise<void> {
    const { bavail, blocks, bsize } = await statfs(this.#directory);
    if (bavail * bsize - bytes < Math.min(RESERVE.bytes, blocks * bsize * RESERVE.share))
      throw new Error("its disk is nearly full");
    this.#checkedTo = start + bytes;
  }
}
