// The top groups without reading all: the threshold algorithm of Fagin, Lotem and Naor (2001).
import type { pb } from "@sketchd/proto";
import { RANKED_MAX, type Ranking } from "../state/paged/rankings.ts";

/** A union's estimate can exceed the sum of its parts'. This margin is over 7 standard errors at the least precision. */
const MARGIN = 1.25;
/** How deep to read each ranking for every row asked for. Under Zipf's law, the groups there are 4 times smaller. */
const DEPTH_PER_ROW = 4;

type Rows = pb.Row.$Properties[];

/**
 * Counts only the groups that lead in some ranking. Any other group is at most the sum of the rankings' first
 * unread sizes. If the last row or `min` exceeds that sum, the rows equal those of a full scan. If not, or if `topAmong`
 * declines, the result is undefined and the caller must scan.
 */
export async function topRows(
  rankings: readonly Ranking[],
  { top, min }: Pick<pb.Unions, "top" | "min">,
  topAmong: (groups: string[]) => Promise<Rows | undefined>,
): Promise<Rows | undefined> {
  // With one ranking, each group has one part, so there is no union to allow for.
  const margin = rankings.length === 1 ? 1 : MARGIN;
  for (const depth of new Set([Math.min(DEPTH_PER_ROW * top, RANKED_MAX - 1), RANKED_MAX - 1])) {
    const leaders = new Set(rankings.flatMap((ranking) => ranking.slice(0, depth).map(({ group }) => group)));
    const othersMax = rankings.reduce((sum, ranking) => sum + (ranking[depth]?.size ?? 0), 0);
    const rows = await topAmong([...leaders]);
    if (!rows || rankings.every((ranking) => ranking.length <= depth)) return rows;
    if ((rows[top - 1]?.estimate?.count ?? min) > margin * othersMax) return rows;
  }
  return undefined;
}
