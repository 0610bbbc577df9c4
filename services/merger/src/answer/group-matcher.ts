import {
  encodeGroup,
  groupPredicate,
  listValues,
  matchesEveryGroup,
  NO_GROUP,
  splitGroup,
} from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import { type GroupSelector, type Period, TOTAL } from "../state/cells.ts";
import type { SketchStore } from "../state/sketch-store.ts";

/** A list of groups within both bounds is always fetched by key, which also caches its cells. */
const ALWAYS_FETCHED = { groups: 1000, cells: 16_384 } as const;
/** A scan reads at least this many small cells in the time of one lookup. */
const SCANNED_PER_LOOKUP = 2;

/** Which groups a question is about, and which row each belongs to. */
export class GroupMatcher {
  /** Every matching group, if the question lists them or its filters name few enough. */
  readonly pinned: readonly string[] | undefined;
  readonly #matches: (group: string) => boolean;
  readonly #by: readonly number[];
  readonly #matchesAll: boolean;
  readonly #rowIsGroup: boolean;

  constructor({ filters, by, groups }: Pick<pb.Unions, "filters" | "by" | "groups">) {
    this.#by = by;
    this.#matchesAll = !groups && matchesEveryGroup(filters);
    this.#rowIsGroup = by.length === filters.length && by.every((field, index) => field === index);
    const isAllowed = groupPredicate(filters);
    const listed = new Set(groups?.groups);
    if (!groups) {
      this.#matches = isAllowed;
      this.pinned = listValues(filters)?.map(encodeGroup);
    } else if (groups.areRows) {
      this.#matches = (group) => listed.has(this.rowGroup(group)) && isAllowed(group);
      this.pinned = listValues(filters)?.map(encodeGroup).filter(this.#matches);
    } else {
      this.#matches = (group) => listed.has(group);
      this.pinned = [...listed];
    }
  }

  get groups(): GroupSelector {
    return this.pinned ?? this.#matches;
  }

  /** The cheapest way to read the matching cells for their unions. */
  selectorIn({ type, cells, windows }: SketchStore, period: Period): GroupSelector {
    const { pinned } = this;
    if (!pinned)
      return type.storage.hasRollups && this.#matchesAll && this.#by.length === 0 ? TOTAL : this.#matches;
    const areFew = (lookups: number): boolean =>
      pinned.length <= ALWAYS_FETCHED.groups && lookups <= ALWAYS_FETCHED.cells;
    // Rollups only save lookups, so most questions need no closer estimate.
    if (areFew(pinned.length * windows.between(period.from, period.to).length)) return pinned;
    const lookups = cells.scan(period, pinned).rows;
    if (areFew(lookups)) return pinned;
    // Each group is looked up in every window, so a scan is quicker unless most stored cells are of other groups.
    const { rows, unsavedCells = 0 } = cells.scan(period, this.#matches);
    return SCANNED_PER_LOOKUP * lookups > rows + unsavedCells ? this.#matches : pinned;
  }

  /** Whether all groups match, and each is a row. */
  get isEachGroup(): boolean {
    return this.#matchesAll && this.#rowIsGroup && !this.pinned;
  }

  rowGroup(group: string): string {
    if (this.#rowIsGroup) return group;
    if (this.#by.length === 0) return NO_GROUP;
    const texts = splitGroup(group);
    return `[${this.#by.map((field) => texts[field] ?? "null").join(",")}]`;
  }
}
