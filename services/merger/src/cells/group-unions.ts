import type { CellState, SketchType } from "@sketchd/core";

/** The objects around a small state outweigh its bytes. */
const ENTRY_OVERHEAD_BYTES = 160;

/** A state that stays its owner's, or the encoding of one. */
export type Operand = CellState | Uint8Array;

function copyOf(type: SketchType, state: Operand): CellState {
  return type.decode(state instanceof Uint8Array ? state : state.encode());
}

/** Adds `state` to a union, or begins one. */
export function addTo(type: SketchType, union: CellState | undefined, state: Operand): CellState {
  if (!union) return copyOf(type, state);
  union.union(state);
  return union;
}

export function unionOf(type: SketchType, states: Iterable<Operand>): CellState | undefined {
  let union: CellState | undefined;
  for (const state of states) union = addTo(type, union, state);
  return union;
}

/** A slice of a longer string would keep all of that in memory. */
export function ownCopyOf(group: string): string {
  return Buffer.from(group).toString();
}

/** A union for each group, and the memory that they hold. */
export class GroupUnions {
  readonly states = new Map<string, CellState>();
  byteLength = 0;
  readonly #type: SketchType;

  constructor(type: SketchType) {
    this.#type = type;
  }

  add(group: string, state: Operand): void {
    const union = this.states.get(group);
    if (union) {
      this.byteLength -= union.byteLength;
      union.union(state);
      this.byteLength += union.byteLength;
    } else {
      const copy = copyOf(this.#type, state);
      this.states.set(ownCopyOf(group), copy);
      this.byteLength += ENTRY_OVERHEAD_BYTES + group.length + copy.byteLength;
    }
  }

  addAll(other: GroupUnions): this {
    for (const [group, state] of other.states) this.add(group, state);
    return this;
  }
}
