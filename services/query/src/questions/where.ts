import { encodeGroup, type GroupValues, type Layout, shardOfGroup, type Sketch } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import { everyShard } from "../options.ts";
import { badRequest, quote } from "../refusals.ts";

/** The values that some of a sketch's `by` fields may have. Null selects the group where a field is missing. */
export type Where = ReadonlyMap<string, GroupValues>;

/** For each of a sketch's `by` fields, in order: its distinct allowed values, or nothing if all are. */
export type Pins = readonly (GroupValues | undefined)[];

/** Past this many groups nearly every shard holds one, so finding out which isn't worth the hashing. */
const ROUTED_GROUPS_MAX = 1000;

export function fieldIndex({ name, by }: Sketch, field: string): number {
  const index = by.findIndex((each) => each.name === field);
  if (index >= 0) return index;
  const fields = by.length > 0 ? `only by ${by.map((each) => each.name).join(", ")}` : "nor by anything else";
  throw badRequest(`sketch "${name}" is not grouped by ${quote(field)}, ${fields}`);
}

export function pinsOf(sketch: Sketch, where: Where): Pins {
  const pins = sketch.by.map((): GroupValues | undefined => undefined);
  for (const [field, values] of where) pins[fieldIndex(sketch, field)] = [...new Set(values)];
  return pins;
}

export function requireAllPinned(sketch: Sketch, pins: Pins, call: string): void {
  const open = sketch.by.find((_, index) => !pins[index])?.name;
  if (open === undefined) return;
  const problem = `${call} needs a value for every field that sketch "${sketch.name}" is grouped by`;
  throw badRequest(`${problem}; add where.${open}=VALUE or missing=${open}`);
}

/** Infinite unless every field is pinned. */
export function countGroups(pins: Pins): number {
  return pins.reduce((product, values) => product * (values?.length ?? Infinity), 1);
}

/** Every combination of the pinned values. */
export function groupsOf(pins: Pins): GroupValues[] {
  return pins.reduce<GroupValues[]>(
    (groups, values = []) => groups.flatMap((group) => values.map((value) => [...group, value])),
    [[]],
  );
}

/** The shards that may hold a matching cell. */
export function shardsOf(sketch: Sketch, pins: Pins, layout: Layout): number[] {
  if (sketch.type.storage.shardBy === "key" || countGroups(pins) > ROUTED_GROUPS_MAX)
    return everyShard(layout);
  return [...new Set(groupsOf(pins).map((group) => shardOfGroup(sketch, encodeGroup(group), layout.shards)))];
}

export function filtersOf(pins: Pins): pb.GroupFilter.$Properties[] {
  return pins.map((values = []) => ({
    values: values.filter((value) => value !== null),
    missing: values.includes(null),
  }));
}

export function nameValues(fields: readonly string[], values: GroupValues): Record<string, string | null> {
  return Object.fromEntries(fields.map((field, index) => [field, values[index] ?? null]));
}
