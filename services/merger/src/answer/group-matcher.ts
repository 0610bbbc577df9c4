import { decodeGroup, encodeGroup, type GroupValues, NO_GROUP } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { GroupSelector } from "../state/cells.ts";

/** Up to this many groups are fetched by key; more are found by scanning. */
const PINNED_GROUPS_MAX = 1000;

/** Which groups a question is about, and which row each belongs to. */
export class GroupMatcher {
  /** Every matching group, if the filters name few enough to list. */
  readonly pinned: readonly string[] | undefined;
  /** For each of the sketch's `by` fields, the values that match. An empty set matches all. */
  readonly #values: readonly ReadonlySet<string | null>[];
  readonly #by: readonly number[];
  readonly #matchesAll: boolean;
  readonly #rowIsGroup: boolean;

  constructor({ filters, by }: Pick<pb.Unions, "filters" | "by">) {
    this.#values = filters.map(
      ({ values, missing }) => new Set([...(values ?? []), ...(missing ? [null] : [])]),
    );
    this.#by = by;
    this.#matchesAll = this.#values.every((values) => values.size === 0);
    this.#rowIsGroup = by.length === filters.length && by.every((field, index) => field === index);
    this.pinned = this.#listGroups();
  }

  #listGroups(): string[] | undefined {
    const count = this.#values.reduce((product, values) => product * values.size, 1);
    if (count === 0 || count > PINNED_GROUPS_MAX) return undefined;
    let groups: GroupValues[] = [[]];
    for (const values of this.#values)
      groups = groups.flatMap((start) => [...values].map((value) => [...start, value]));
    return groups.map(encodeGroup);
  }

  get groups(): GroupSelector {
    return this.pinned ?? ((group) => this.#matches(group));
  }

  /** Whether all groups match, and no row tells them apart. */
  get isTotal(): boolean {
    return this.#matchesAll && this.#by.length === 0 && !this.pinned;
  }

  /** Whether all groups match, and each is a row. */
  get isEachGroup(): boolean {
    return this.#matchesAll && this.#rowIsGroup && !this.pinned;
  }

  #matches(group: string): boolean {
    if (this.#matchesAll) return true;
    const values = decodeGroup(group);
    return this.#values.every((wanted, field) => wanted.size === 0 || wanted.has(values[field] ?? null));
  }

  rowGroup(group: string): string {
    if (this.#rowIsGroup) return group;
    if (this.#by.length === 0) return NO_GROUP;
    const values = decodeGroup(group);
    return encodeGroup(this.#by.map((field) => values[field] ?? null));
  }
}
