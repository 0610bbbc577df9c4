import type { CellState, SketchType } from "@sketchd/core";

/** The objects around a small state outweigh its bytes. */
const ENTRY_OVERHEAD_BYTES = 160;

export function copyOf(type: SketchType, state: CellState): CellState {
  return type.decode(state.encode());
}

/** A union for each group, and the memory that they hold. */
export class GroupUnions {
  readonly states = new Map<string, CellState>();
  byteLength = 0;

  constructor(private readonly type: SketchType) {}

  /** Unions in a state that nobody else holds, and may keep it. */
  take(group: string, state: CellState): void {
    const union = this.states.get(group);
    if (union) {
      this.byteLength -= union.byteLength;
      union.union(state);
      this.byteLength += union.byteLength;
    } else {
      this.states.set(group, state);
      this.byteLength += ENTRY_OVERHEAD_BYTES + group.length + state.byteLength;
    }
  }

  /** Unions in a state that stays its owner's. */
  add(group: string, state: CellState): void {
    this.take(group, this.states.has(group) ? state : copyOf(this.type, state));
  }

  addAll(other: GroupUnions): this {
    for (const [group, state] of other.states) this.add(group, state);
    return this;
  }
}
