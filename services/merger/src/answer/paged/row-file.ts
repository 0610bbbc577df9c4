import { randomUUID } from "node:crypto";
import { type FileHandle, open, statfs, unlink } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, SketchdError } from "@sketchd/core";
import { pb } from "@sketchd/proto";

/** A full disk stops the merger, so these files leave this much of it free, or this share of a small one. */
const RESERVE = { bytes: 2 ** 30, share: 1 / 20 };
const SPACE_CHECK_BYTES = 4 * 2 ** 20;
/** Small pages are written together, since each write costs a round trip to the thread pool. */
const WRITE_BYTES = 256 * 1024;
const LIST_ROWS = 64;
/** About what an encoded row takes besides its group and its state. */
const OVERHEAD_BYTES = { state: 8, estimate: 32 };

/**
 * A list of rows in pages. They go to a temporary file, which is unlinked as soon as it is open, so that the system frees
 * it however the process ends. Call `add` for each row, and then `finish` before any `read`.
 */
export class RowFile {
  /** The size of the largest page so far. */
  pageBytesMax = 0;
  /** The open page: its encoded lists, and the rows after them. */
  #lists: Uint8Array[] = [];
  #rows: pb.Row.$Properties[] = [];
  #rowBytes = 0;
  /** Encoded pages that follow those in the file. */
  #unwritten: Uint8Array[] = [];
  #file: FileHandle | undefined;
  #fileBytes = 0;
  /** Where each page starts, and where the last one ends. */
  readonly #offsets = [0];
  #checkedTo = 0;
  readonly #directory: string;
  readonly #pageBytes: number;

  constructor(directory: string, pageBytes: number) {
    this.#directory = directory;
    this.#pageBytes = pageBytes;
  }

  get pageCount(): number {
    return this.#offsets.length - 1;
  }

  /** Returns a promise only if the caller must wait, since a promise for each row would be a large part of its cost. */
  add(row: pb.Row.$Properties): Promise<void> | undefined {
    if (this.#rows.push(row) >= LIST_ROWS) this.#endList();
    this.#rowBytes +=
      row.group!.length + (row.state ? OVERHEAD_BYTES.state + row.state.length : OVERHEAD_BYTES.estimate);
    if (this.#rowBytes < this.#pageBytes) return undefined;
    this.#endPage();
    return this.#offsets.at(-1)! - this.#fileBytes >= WRITE_BYTES ? this.#write() : undefined;
  }

  /** A list has at least one page. A single page that is not yet written stays in memory, and needs no file. */
  async finish(): Promise<void> {
    if (this.#rowBytes > 0 || this.pageCount === 0) this.#endPage();
    if (this.pageCount > 1 && this.#unwritten.length > 0) await this.#write();
  }

  /** Returns an encoded RowLists. */
  async read(page: number): Promise<Uint8Array> {
    if (!this.#file) return this.#unwritten[page]!;
    const [start, end] = [this.#offsets[page]!, this.#offsets[page + 1]!];
    const { buffer, bytesRead } = await this.#file.read(Buffer.allocUnsafe(end - start), { position: start });
    if (bytesRead < buffer.length)
      throw new Error("a temporary file of rows is shorter than what was written");
    return buffer;
  }

  /** A read that is running still ends. */
  close(): void {
    this.#file?.close().catch(() => undefined);
  }

  #endList(): void {
    this.#lists.push(pb.RowList.encode({ rows: this.#rows }).finish());
    this.#rows = [];
  }

  #endPage(): void {
    if (this.#rows.length > 0) this.#endList();
    const bytes = pb.RowLists.encode({ lists: this.#lists }).finish();
    [this.#lists, this.#rowBytes] = [[], 0];
    this.#unwritten.push(bytes);
    this.#offsets.push(this.#offsets.at(-1)! + bytes.length);
    this.pageBytesMax = Math.max(this.pageBytesMax, bytes.length);
  }

  async #write(): Promise<void> {
    const [bytes, start] = [Buffer.concat(this.#unwritten.splice(0)), this.#fileBytes];
    this.#fileBytes += bytes.length;
    try {
      if (this.#fileBytes > this.#checkedTo)
        await this.#requireSpace(start, bytes.length + SPACE_CHECK_BYTES);
      await (this.#file ??= await this.#create()).appendFile(bytes);
    } catch (cause) {
      const problem = `can't write the question's rows to a temporary file in ${this.#directory}`;
      throw new SketchdError("unavailable", `${problem}: ${messageOf(cause)}`, { cause });
    }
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
