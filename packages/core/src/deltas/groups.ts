/** One combination of a sketch's `by` values. Null stands for a null or missing field. */
export type GroupValues = readonly (string | null)[];

/** A group's name in cells, keys and rows. Equal values always give equal text. */
export function encodeGroup(values: GroupValues): string {
  return JSON.stringify(values);
}

export function decodeGroup(group: string): GroupValues {
  return JSON.parse(group) as GroupValues;
}

const [QUOTE, BACKSLASH] = [0x22, 0x5c];

/**
 * The JSON text of each of a group's values. It is several times as fast as `decodeGroup` over many groups, since
 * `JSON.parse` enters every short string in V8's table of strings.
 */
export function splitGroup(group: string): string[] {
  const texts: string[] = [];
  for (let start = 1, end; start < group.length - 1; start = end + 1) {
    end = start + "null".length;
    if (group.charCodeAt(start) === QUOTE) {
      end = start + 1;
      for (let code; end < group.length && (code = group.charCodeAt(end++)) !== QUOTE;)
        if (code === BACKSLASH) end++;
    }
    texts.push(group.slice(start, end));
  }
  return texts;
}

/** The one group of a sketch with no `by`, and of every cell of a sketch that is sharded by key. */
export const NO_GROUP = encodeGroup([]);

/** The values that one `by` field may have. With none, and `missing` unset, it may have any. */
export interface GroupFilter {
  readonly values?: string[] | null;
  readonly missing?: boolean | null;
}

function valuesOf({ values, missing }: GroupFilter): GroupValues {
  return [...new Set(values), ...(missing ? [null] : [])];
}

export function matchesEveryGroup(filters: readonly GroupFilter[]): boolean {
  return filters.every((filter) => valuesOf(filter).length === 0);
}

/** Whether a group matches any of the selections. Each has a filter for each of the sketch's `by` fields, in order. */
export function groupPredicate(...selections: (readonly GroupFilter[])[]): (group: string) => boolean {
  if (selections.some(matchesEveryGroup)) return () => true;
  const textsOf = (filter: GroupFilter): Set<string> =>
    new Set(valuesOf(filter).map((value) => JSON.stringify(value)));
  const alternatives = selections.map((filters) => filters.map(textsOf));
  return (group) => {
    const texts = splitGroup(group);
    return alternatives.some((allowed) =>
      allowed.every((wanted, field) => wanted.size === 0 || wanted.has(texts[field] ?? "null")),
    );
  };
}

/** Up to this many groups are fetched by key; more are found by scanning. */
const LISTED_GROUPS_MAX = 1000;

/** Every combination of the filters' values, unless a filter takes any value, or they are too many. */
export function listValues(filters: readonly GroupFilter[]): GroupValues[] | undefined {
  const valuesByField = filters.map(valuesOf);
  const count = valuesByField.reduce((product, values) => product * values.length, 1);
  if (count === 0 || count > LISTED_GROUPS_MAX) return undefined;
  let groups: GroupValues[] = [[]];
  for (const values of valuesByField)
    groups = groups.flatMap((start) => values.map((value) => [...start, value]));
  return groups;
}

/** Absent fields are a set of bits, one for each of a sketch's first 31 `by` fields. This is the set before any event. */
export const NO_EVENT_YET = 0xffff_ffff;
const TRACKED_FIELDS_MAX = 31;

/** The bits of the fields that have no value in a group. */
export function absentFieldsOf(values: GroupValues): number {
  let bits = 0;
  for (let index = 0; index < Math.min(values.length, TRACKED_FIELDS_MAX); index++)
    if (values[index] === null) bits |= 1 << index;
  return bits;
}

export function absentInBoth(one: number, other: number): number {
  return (one & other) >>> 0;
}
