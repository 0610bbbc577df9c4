import type { CellState, SketchType } from "@sketchd/core";

/** A state that must not be changed, or the encoding of one. */
export type Operand = CellState | Uint8Array;

/** Adds `state` to `union` in place, or starts a union with a copy of it. */
export function addTo(type: SketchType, union: CellState | undefined, state: Operand): CellState {
  if (!union) return type.decode(encoded(state));
  union.union(state);
  return union;
}

export function encoded(state: Operand): Uint8Array {
  return ArrayBuffer.isView(state) ? state : state.encode();
}

export function unionOf(type: SketchType, states: readonly Operand[]): CellState | undefined {
  return states.reduce<CellState | undefined>((union, state) => addTo(type, union, state), undefined);
}

/** V8 keeps a whole string in memory for as long as a slice of it lives, and groups are sliced from cell batches. */
export function ownCopyOf(group: string): string {
  return Buffer.from(group).toString();
}
