import {
  type CellBatch,
  type CellState,
  forEachSpan,
  type SketchType,
  type SmallStates,
} from "@sketchd/core";
import { addTo, type Operand } from "../unions.ts";
import { ABSENT, GroupIndex } from "./group-index.ts";

/** What V8 spends on each element of an array that has room to grow. */
const ELEMENT_BYTES = 12;

/**
 * A union for each group, for many groups that are added to far more often than read. Most hold a few keys, and neither
 * their names nor their states are objects.
 */
export class PackedUnions {
  readonly #groups = new GroupIndex();
  readonly #small: SmallStates | undefined;
  /** By the group's number, the states that are too large for `#small`. Each includes the keys that it has there. */
  readonly #large: (CellState | undefined)[] = [];
  #largeBytes = 0;
  /** The union of all cells, from the first call of `total` on. */
  #total: CellState | undefined;
  readonly #type: SketchType;

  constructor(type: SketchType) {
    this.#type = type;
    this.#small = type.storage.smallStates?.();
  }

  get size(): number {
    return this.#large.length;
  }

  get byteLength(): number {
    const stateBytes = (this.#small?.byteLength ?? 0) + this.#largeBytes + (this.#total?.byteLength ?? 0);
    return this.#groups.byteLength + ELEMENT_BYTES * this.size + stateBytes;
  }

  /** Throws if the state is damaged, after which these unions are of no use. */
  add(group: string, state: Operand): void {
    const cell = this.#groups.add(group, 0, group.length);
    if (ArrayBuffer.isView(state)) this.#addBytes(cell, state, 0, state.length);
    else this.#addLarge(cell, state);
    this.#total?.union(state);
  }

  addBatch(batch: CellBatch): void {
    const { groups, states } = batch;
    forEachSpan(batch, (groupStart, groupEnd, start, end) => {
      this.#addBytes(this.#groups.add(groups, groupStart, groupEnd), states, start, end);
      this.#total?.union(states.subarray(start, end));
    });
  }

  /** Callers must not change the states that this class returns. */
  get(group: string): Operand | undefined {
    const cell = this.#groups.find(group);
    return cell === ABSENT ? undefined : (this.#large[cell] ?? this.#small?.encode(cell));
  }

  groups(): Iterable<string> {
    return this.#groups.names();
  }

  total(): CellState | undefined {
    if (this.#total) return this.#total;
    const small = this.#small?.encodeUnion();
    let total = small && this.#type.decode(small);
    for (const state of this.#large) if (state) total = addTo(this.#type, total, state);
    return (this.#total = total);
  }

  #addBytes(cell: number, bytes: Uint8Array, start: number, end: number): void {
    const isNew = cell === this.size;
    if ((isNew || !this.#large[cell]) && this.#small?.union(cell, bytes, start, end)) {
      if (isNew) this.#large.push(undefined);
    } else {
      this.#addLarge(cell, new Uint8Array(bytes.buffer, bytes.byteOffset + start, end - start));
    }
  }

  #addLarge(cell: number, state: Operand): void {
    const before = this.#large[cell];
    this.#largeBytes -= before?.byteLength ?? 0;
    const union = addTo(this.#type, before, state);
    const small = !before && this.#small?.encode(cell);
    if (small) union.union(small);
    this.#large[cell] = union;
    this.#largeBytes += union.byteLength;
  }
}
