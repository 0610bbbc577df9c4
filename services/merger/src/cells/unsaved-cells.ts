// Reading the cells that await a checkpoint, in among the stored ones.
import { setImmediate } from "node:timers/promises";
import type { PackedUnions } from "./packed-unions.ts";
import { pagesOf } from "./pages.ts";
import { type CellPart, TOTAL, type Wanted } from "./stored-cells.ts";

const CELLS_PER_TURN = 256;

export type UnsavedWindow = [window: number, unions: PackedUnions];

/** The `stored` parts and the unsaved ones, in window order. */
export async function* withUnsaved(
  stored: AsyncIterable<CellPart[]> | Iterable<CellPart[]>,
  unsaved: readonly UnsavedWindow[],
  wanted: Wanted,
): AsyncGenerator<CellPart[]> {
  const unread = unsaved.toSorted(([a], [b]) => b - a);
  async function* readBefore(end: number): AsyncGenerator<CellPart[]> {
    for (const page of pagesOf(takeBefore(end, unread, wanted), CELLS_PER_TURN)) {
      yield page.filter((part) => part !== undefined);
      // Nothing here waits for I/O, and heartbeats must get their turn.
      if (page.length === CELLS_PER_TURN) await setImmediate();
    }
  }

  for await (const page of stored) {
    let start = 0;
    for (let index = 0; index < page.length && unread.length > 0; index++) {
      if (page[index]!.window <= unread.at(-1)![0]) continue;
      yield page.slice(start, index);
      yield* readBefore(page[index]!.window);
      start = index;
    }
    yield start === 0 ? page : page.slice(start);
  }
  yield* readBefore(Infinity);
}

/** Gives something for every cell that it looks at, so that a search that finds few still takes turns. */
function* takeBefore(end: number, unread: UnsavedWindow[], wanted: Wanted): Generator<CellPart | undefined> {
  while ((unread.at(-1)?.[0] ?? Infinity) < end) {
    const [window, unions] = unread.pop()!;
    if (wanted === TOTAL) {
      const state = unions.total();
      yield state && { window, group: TOTAL, state };
    } else if (typeof wanted === "function") {
      for (const group of unions.groups())
        yield wanted(group) ? { window, group, state: unions.get(group)! } : undefined;
    } else {
      for (const group of wanted) {
        const state = unions.get(group);
        yield state && { window, group, state };
      }
    }
  }
}
