// Merges the cells that await a checkpoint into a scan of the stored ones.
import { TimeSlice } from "@sketchd/async";
import { type CellPart, type GroupSelector, TOTAL } from "../cells.ts";
import { pagesOf } from "../pages.ts";
import type { PackedUnions } from "./packed-unions.ts";

const CELLS_PER_PAGE = 256;

export type UnsavedWindow = [window: number, unions: PackedUnions];

/** The `stored` parts and the unsaved ones, in window order. */
export async function* withUnsaved(
  stored: AsyncIterable<CellPart[]> | Iterable<CellPart[]>,
  unsaved: readonly UnsavedWindow[],
  groups: GroupSelector,
): AsyncGenerator<CellPart[]> {
  const unread = unsaved.toSorted(([a], [b]) => b - a);
  const slice = new TimeSlice();
  async function* readBefore(end: number): AsyncGenerator<CellPart[]> {
    for (const page of pagesOf(takeBefore(end, unread, groups), CELLS_PER_PAGE)) {
      yield page.filter((part) => part !== undefined);
      // Nothing here waits for I/O, and a blocked event loop would miss heartbeats.
      if (slice.isOver) await slice.next();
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

/** Yields undefined for a cell that doesn't match, so that a search with few matches still fills pages and pauses. */
function* takeBefore(
  end: number,
  unread: UnsavedWindow[],
  groups: GroupSelector,
): Generator<CellPart | undefined> {
  while ((unread.at(-1)?.[0] ?? Infinity) < end) {
    const [window, unions] = unread.pop()!;
    if (groups === TOTAL) {
      const state = unions.total();
      yield state && { window, group: TOTAL, state };
    } else if (typeof groups === "function") {
      for (const group of unions.groups())
        yield groups(group) ? { window, group, state: unions.get(group)! } : undefined;
    } else {
      for (const group of groups) {
        const state = unions.get(group);
        yield state && { window, group, state };
      }
    }
  }
}
