import type { CellState, SketchType } from "@sketchd/core";
import { pagesOf } from "../state/pages.ts";
import { addTo, type Operand, ownCopyOf } from "../state/unions.ts";

/** What the objects around a state take, which is more than a small state's bytes. */
const ENTRY_OVERHEAD_BYTES = 160;
export const GROUPS_PER_PAUSE = 256;

/** Reports a scan's memory, which may end the scan, and shares the event loop. */
export type Pause = () => Promise<void>;

/** A union for each group, and the memory that they hold. */
export class GroupUnions {
  readonly states = new Map<string, CellState>();
  byteLength = 0;
  readonly #type: SketchType;

  constructor(type: SketchType) {
    this.#type = type;
  }

  add(group: string, state: Operand): void {
    const before = this.states.get(group);
    this.byteLength += before ? -before.byteLength : ENTRY_OVERHEAD_BYTES + group.length;
    const after = addTo(this.#type, before, state);
    this.byteLength += after.byteLength;
    if (!before) this.states.set(ownCopyOf(group), after);
  }

  /** Calls `pause` after each page of groups. */
  async addAll(other: GroupUnions, pause: Pause): Promise<void> {
    for (const page of pagesOf(other.states, GROUPS_PER_PAUSE)) {
      for (const [group, state] of page) this.add(group, state);
      await pause();
    }
  }
}
