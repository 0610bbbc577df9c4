/** One combination of a sketch's `by` values. Null stands for a null or missing field. */
export type GroupValues = readonly (string | null)[];

/** A group's name in cells, keys and rows. Equal values always give equal text. */
export function encodeGroup(values: GroupValues): string {
  return JSON.stringify(values);
}

export function decodeGroup(group: string): GroupValues {
  return JSON.parse(group) as GroupValues;
}

/** The one group of a sketch with no `by`, and of every cell of a sketch that is sharded by key. */
export const NO_GROUP = encodeGroup([]);
