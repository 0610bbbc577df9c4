// The top groups without reading all: the threshold algorithm of Fagin, Lotem and Naor (2001).
import type { pb } from "@sketchd/proto";
import { RANKED_MAX, type Ranking } from "../cells/rankings.ts";

/** A union's estimate can exceed the sum of its parts'. This is over seven standard errors at the least precision. */
const MARGIN = 1.25;
/** Under Zipf's law, a group this many times further down is that many times smaller. */
const DEPTH_PER_ROW = 4;

type Rows = pb.Row.$Properties[];

/**
 * Counts only the groups that lead in some ranking. Any other is at most the sum of what each ranking could give
 * it, so if the last row beats that, the rows are those of a full scan. Otherwise there are none,
 * as when `topAmong` declines.
 */
export async function topRows(
  rankings: readonly Ranking[],
  top: number,
  topAmong: (groups: string[]) => Promise<Rows | undefined>,
): Promise<Rows | undefined> {
  for (const depth of new Set([Math.min(DEPTH_PER_ROW * top, RANKED_MAX - 1), RANKED_MAX - 1])) {
    const leaders = new Set(rankings.flatMap((ranking) => ranking.slice(0, depth).map(({ group }) => group)));
    const othersMax = rankings.reduce((sum, ranking) => sum + (ranking[depth]?.size ?? 0), 0);
    const rows = await topAmong([...leaders]);
    if (!rows || rankings.every((ranking) => ranking.length <= depth)) return rows;
    if ((rows[top - 1]?.estimate?.count ?? 0) > MARGIN * othersMax) return rows;
  }
  return undefined;
}
