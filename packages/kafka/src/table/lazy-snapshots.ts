import { type Rows, type RowsSnapshot, SketchdError, type SnapshotStore } from "@sketchd/core";
import { tableRange } from "./mirror.ts";

interface View {
  pinned?: RowsSnapshot;
  isClosed?: true;
}

/**
 * Snapshots of a mirror's table that read the mirror itself until it is about to change. LevelDB compacts away nothing
 * that was replaced after its oldest snapshot, so a real one of an idle shard would let the busy ones fill the disk.
 */
export class LazySnapshots {
  readonly #mirror: SnapshotStore;
  readonly #unpinned = new Set<View>();

  constructor(mirror: SnapshotStore) {
    this.#mirror = mirror;
  }

  take(): RowsSnapshot {
    const view: View = {};
    this.#unpinned.add(view);
    const rows = (): Rows => {
      if (view.isClosed) throw new SketchdError("unavailable", "the snapshot is closed");
      return view.pinned ?? this.#mirror;
    };
    return {
      get: async (keys) => rows().get(keys),
      async *range(from, to) {
        yield* tableRange(rows(), from, to);
      },
      close: async () => {
        view.isClosed = true;
        this.#unpinned.delete(view);
        await view.pinned?.close();
      },
    };
  }

  /** Call before the table's rows change. */
  readonly pin = (): void => {
    for (const view of this.#unpinned) view.pinned = this.#mirror.snapshot();
    this.#unpinned.clear();
  };
}
