import type { CellState, SketchType } from "@sketchd/core";
import { addTo, type Operand, ownCopyOf } from "../state/unions.ts";

/** What the objects around a state take, which is more than a small state's bytes. */
const ENTRY_OVERHEAD_BYTES = 160;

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

  addAll(other: GroupUnions): this {
    for (const [group, state] of other.states) this.add(group, state);
    return this;
  }
}
