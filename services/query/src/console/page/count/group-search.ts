// Lists a field's groups. The API matches only whole values, so text within values is looked for among the largest.
import { askCount, type CountAnswer, type Question, type Sketch } from "../data/api.ts";
import type { Load } from "../data/live.ts";
import { trimmed } from "../text.tsx";

export const LISTED_MAX = 1000;

export interface Group {
  readonly value: string | null;
  readonly count: number;
  readonly lower: number;
  readonly upper: number;
}

export interface GroupList {
  readonly groups: readonly Group[];
  /** Whether the field has groups beyond the largest that were asked for. */
  readonly hasMore: boolean;
  readonly exact: boolean;
  readonly complete: boolean;
}

function groupsOf({ rows = [] }: CountAnswer, field: string): Group[] {
  return rows.filter(({ upper }) => upper > 0).map((row) => ({ ...row, value: row.group?.[field] ?? null }));
}

export function largestGroups(
  sketch: Sketch,
  question: Question,
  field: string,
  limit: number,
): Load<GroupList> {
  return async (signal) => {
    const answer = await askCount(sketch, { ...question, by: [field], top: limit + 1 }, signal);
    const groups = groupsOf(answer, field);
    return {
      groups: groups.slice(0, limit),
      hasMore: groups.length > limit,
      exact: answer.exact,
      complete: answer.complete,
    };
  };
}

/** The group with just this value, however small it is, with and without the spaces around the text. */
export function exactGroups(sketch: Sketch, question: Question, field: string, text: string): Load<Group[]> {
  const where = { ...question.where, [field]: [...new Set([text, trimmed(text) || text])] };
  return async (signal) =>
    text ? groupsOf(await askCount(sketch, { ...question, where, by: [field] }, signal), field) : [];
}

/** The exact matches, and then the groups whose values contain the text in any case. */
export function matching(exact: readonly Group[], largest: readonly Group[], text: string): Group[] {
  const part = (trimmed(text) || text).toLowerCase();
  const isNew = ({ value }: Group): boolean => !exact.some((each) => each.value === value);
  return [...exact, ...largest.filter((group) => isNew(group) && group.value?.toLowerCase().includes(part))];
}
