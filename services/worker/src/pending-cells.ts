import { bytesOfBatch, type Deletion, listAt, type SketchDelta, withoutDeleted } from "@sketchd/core";
import type { EventFolder } from "@sketchd/fold";

/** How long a folder that has outgrown its limit is kept, since the events that made it grow may go on. */
const LARGE_FOLDER_MS = 5000;
/** A folder of over `bytesMin` is oversized once no drain has needed its `share` for `afterMs`, as when a backlog ends. */
const OVERSIZED = { bytesMin: 8 * 2 ** 20, share: 1 / 32, afterMs: 2000 };
/** A cell costs far more than a key, so a flush is worth its cost once it has this much for each cell. */
const WORTH_FLUSHING = { bytesPerCell: 512, bytesMin: 4 * 2 ** 20 };

/** The cells that a worker has folded since its last flush. */
export class PendingCells {
  readonly #newFolder: () => EventFolder;
  #folder: EventFolder;
  #folderMadeAt = performance.now();
  #folderNeededAt = performance.now();
  /** The deletions that apply to all that is in the folder. */
  #deletions: readonly Deletion[] = [];
  /** What has been taken out of the folder, by shard. */
  #drained = new Map<number, SketchDelta[]>();
  #drainedBytes = 0;

  constructor(newFolder: () => EventFolder) {
    this.#newFolder = newFolder;
    this.#folder = newFolder();
  }

  get byteLength(): number {
    return this.#folder.pendingBytes + this.#drainedBytes;
  }

  /** Whether collecting more would only take memory, and make a flush no cheaper for each event. */
  get isWorthFlushing(): boolean {
    const { bytesPerCell, bytesMin } = WORTH_FLUSHING;
    return this.byteLength > Math.max(this.#folder.pendingCells * bytesPerCell, bytesMin);
  }

  get folderBytes(): number {
    return this.#folder.memoryBytes;
  }

  /** The folder for records that are older than these deletions, whose cells it will leave out. */
  folderFor(deletions: readonly Deletion[]): EventFolder {
    const isSame =
      deletions.length === this.#deletions.length &&
      deletions.every((each, at) => each === this.#deletions[at]);
    if (!isSame) this.#drainFolder();
    this.#deletions = deletions;
    return this.#folder;
  }

  /** Returns the cells by shard. It also replaces a folder that is too large, since its memory never shrinks. */
  drain(flushBytes: number): Map<number, SketchDelta[]> {
    const [now, { folderBytes }] = [performance.now(), this];
    if (folderBytes < OVERSIZED.bytesMin || this.byteLength > folderBytes * OVERSIZED.share)
      this.#folderNeededAt = now;
    const isOverLimit = folderBytes > 4 * flushBytes && now - this.#folderMadeAt > LARGE_FOLDER_MS;
    this.#drainFolder(flushBytes / 2);
    if (isOverLimit || now - this.#folderNeededAt > OVERSIZED.afterMs) {
      this.#folder = this.#newFolder();
      this.#folderMadeAt = this.#folderNeededAt = now;
    }
    const drained = this.#drained;
    [this.#drained, this.#drainedBytes] = [new Map<number, SketchDelta[]>(), 0];
    return drained;
  }

  #drainFolder(keptBytes?: number): void {
    for (const [shard, sketches] of this.#folder.drain(keptBytes)) {
      for (const folded of sketches) {
        const delta = withoutDeleted(folded, this.#deletions);
        listAt(this.#drained, shard).push(delta);
        for (const batch of delta.cells) this.#drainedBytes += bytesOfBatch(batch);
      }
    }
  }
}
