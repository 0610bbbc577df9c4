import {
  decodeGroup,
  encodeGroup,
  everyShard,
  groupPredicate,
  type GroupValues,
  type Layout,
  shardOfGroup,
  type Sketch,
} from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import { badRequest, quote } from "../errors.ts";

/** The values that some of a sketch's `by` fields may have. Null selects the group where a field is missing. */
export type Where = ReadonlyMap<string, GroupValues>;

/** With more groups than this, nearly every shard holds one, so hashing them to find out isn't worthwhile. */
const ROUTED_GROUPS_MAX = 1000;

export function fieldIndex({ name, by }: Sketch, field: string): number {
  const index = by.findIndex((each) => each.name === field);
  if (index >= 0) return index;
  const fields = by.length > 0 ? `only by ${by.map((each) => each.name).join(", ")}` : "nor by anything else";
  throw badRequest(`sketch "${name}" is not grouped by ${quote(field)}, ${fields}`);
}

/** The groups of a sketch that a `where` matches. */
export class GroupSelector {
  /** For each of the sketch's `by` fields, in order: its distinct allowed values, or undefined if any is allowed. */
  readonly allowed: (GroupValues | undefined)[];
  readonly #sketch: Sketch;

  constructor(sketch: Sketch, where: Where) {
    this.#sketch = sketch;
    this.allowed = sketch.by.map(() => undefined);
    for (const [field, values] of where) this.allowed[fieldIndex(sketch, field)] = [...new Set(values)];
  }

  requireEveryField(call: string): void {
    const { name, by } = this.#sketch;
    const open = by.find((_, index) => !this.allowed[index])?.name;
    if (open === undefined) return;
    const problem = `${call} needs a value for every field that sketch "${name}" is grouped by`;
    throw badRequest(`${problem}; add where.${open}=VALUE or missing=${open}`);
  }

  /** The number of matching groups, which is infinite unless every field is restricted. */
  count(): number {
    return this.allowed.reduce((product, values) => product * (values?.length ?? Infinity), 1);
  }

  /** Every combination of the allowed values. */
  groups(): GroupValues[] {
    return this.allowed.reduce<GroupValues[]>(
      (groups, values = []) => groups.flatMap((group) => values.map((value) => [...group, value])),
      [[]],
    );
  }

  /** The shards that may hold a matching cell. */
  shards(layout: Layout): number[] {
    const sketch = this.#sketch;
    if (sketch.type.storage.shardBy === "key" || this.count() > ROUTED_GROUPS_MAX) return everyShard(layout);
    return [
      ...new Set(this.groups().map((group) => shardOfGroup(sketch, encodeGroup(group), layout.shards))),
    ];
  }

  /** Whether a row of these `by` fields, given as indexes, has the cells of only one group. */
  isRowOneGroup(by: readonly number[]): boolean {
    return this.allowed.every((values, index) => values?.length === 1 || by.includes(index));
  }

  /** The matching groups of these rows, each of which must be one group. */
  groupsOfRows(by: readonly number[], rows: readonly string[]): string[] {
    const matches = groupPredicate(this.filters());
    if (by.length === this.allowed.length && by.every((field, index) => field === index))
      return rows.filter(matches);
    const groupOf = (values: GroupValues): string =>
      encodeGroup(
        this.allowed.map(
          (only, field) => (by.includes(field) ? values[by.indexOf(field)] : only![0]) ?? null,
        ),
      );
    return rows.map((row) => groupOf(decodeGroup(row))).filter(matches);
  }

  filters(): pb.GroupFilter.$Properties[] {
    return this.allowed.map((values = []) => ({
      values: values.filter((value) => value !== null),
      missing: values.includes(null),
    }));
  }
}

export function nameValues(fields: readonly string[], values: GroupValues): Record<string, string | null> {
  return Object.fromEntries(fields.map((field, index) => [field, values[index] ?? null]));
}
