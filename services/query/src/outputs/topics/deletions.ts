import { decodeGroup, type Deletion, everyShard } from "@sketchd/core";
import type { Range } from "../../questions/time/range.ts";
import type { Where } from "../../questions/where.ts";
import type { Session } from "./session.ts";

/** The rows of an output that a deletion may have changed: those that read the range, and whose groups match. */
export interface DeletedRows extends Range {
  /** The output's own `where`, narrowed to the deleted values of its `by` fields. */
  readonly where: Where;
  readonly matches: (group: string) => boolean;
}

/** What the sketch's deletions after the number `after` mean for the output, as far as every shard has applied them. */
export async function deletedRows(
  session: Session,
  after: number,
): Promise<{ deleted: DeletedRows[]; lastDeletion: number }> {
  const { catalog, cluster, sketch, persist } = session;
  const own = catalog.deletionsAfter(after).filter(({ sketchId }) => sketchId === sketch.id);
  if (own.length === 0) return { deleted: [], lastDeletion: after };
  const statuses = await persist(() =>
    Promise.all(everyShard(cluster.layout).map((shard) => cluster.shards.status(shard))),
  );
  const applied = own.filter(({ number }) => statuses.every(({ lastDeletion }) => lastDeletion >= number));
  return {
    deleted: applied.flatMap((deletion) => rowsOf(session, deletion) ?? []),
    lastDeletion: applied.at(-1)?.number ?? after,
  };
}

/** Returns undefined if the output's `where` excludes all that was deleted. */
function rowsOf({ sketch, question }: Session, { from, to, filters }: Deletion): DeletedRows | undefined {
  const where = new Map(question.where);
  for (const [index, { values, missing }] of filters.entries()) {
    const [{ name }, deleted] = [sketch.by[index]!, [...(values ?? []), ...(missing ? [null] : [])]];
    if (deleted.length === 0) continue;
    const shared = deleted.filter((value) => where.get(name)?.includes(value) ?? true);
    if (shared.length === 0) return undefined;
    // With `top`, a deletion can let any other group in.
    if (question.by.includes(name) && question.top === undefined) where.set(name, shared);
  }
  const allowed = question.by.map((field) => where.get(field));
  const matches = (group: string): boolean =>
    decodeGroup(group).every((value, field) => allowed[field]?.includes(value) ?? true);
  return { from, to, where, matches };
}
