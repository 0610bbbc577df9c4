// Only the merger that sorted a stream's rows has their file, so each cursor is given that merger's name to carry.
import { pb } from "@sketchd/proto";

/** The names of row files never have this character. */
const SEPARATOR = " ";

export interface PinnedSelection {
  readonly merger: string;
  /** Has the cursor as the merger gave it. */
  readonly selection: pb.Selection;
}

export function pinCursor(result: pb.ShardResult, merger: string): pb.ShardResult {
  const { page } = result;
  if (page?.next) page.next = { ...page.next, file: `${merger}${SEPARATOR}${page.next.file}` };
  return result;
}

/** Undefined unless the selection has a cursor that was pinned. */
export function unpinCursor(selection: pb.Selection): PinnedSelection | undefined {
  const name = selection.cursor?.file ?? "";
  const at = name.lastIndexOf(SEPARATOR);
  if (at < 0) return undefined;
  const cursor = { ...selection.cursor, file: name.slice(at + 1) };
  return { merger: name.slice(0, at), selection: new pb.Selection({ ...selection, cursor }) };
}
