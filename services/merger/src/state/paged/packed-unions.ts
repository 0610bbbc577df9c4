// Most dirty cells hold a few keys. As objects they would take several times the memory, and garbage collection would
// cost more than all the unions. So a small cell stays encoded, as a linked list of parts in one buffer. A part is:
//
//   where the cell's previous part starts, 4 bytes | the bytes of all its parts so far, 2 | length, 2 | an encoded state
import { type CellState, discard, type SketchType } from "@sketchd/core";
import { addTo, type Operand, ownCopyOf } from "../unions.ts";

const AT = { previous: 0, chainBytes: 4, length: 6, state: 8 };
const NO_PART = -1;
const CHAIN_BYTES_MAX = 512;
/** What V8 spends on a map's entry and its key. */
const ENTRY_OVERHEAD_BYTES = 80;
const NO_BYTES = Buffer.alloc(0);

/** A union for each group, for many groups that are added to far more often than read. */
export class PackedUnions {
  /** The memory in use after the last `add`. */
  byteLength = 0;
  /** For each group, its state or the offset of its last part. */
  readonly #cells = new Map<string, CellState | number>();
  #cellBytes = 0;
  #parts = NO_BYTES;
  #partsEnd = 0;
  /** The union of the chained parts, which validates them as they arrive. After `total()`, the union of all cells. */
  #total: CellState | undefined;
  #isTotalWhole = false;
  readonly #type: SketchType;

  constructor(type: SketchType) {
    this.#type = type;
  }

  get size(): number {
    return this.#cells.size;
  }

  add(group: string, state: Operand): void {
    const cell = this.#cells.get(group) ?? NO_PART;
    const isChained = typeof cell === "number" && this.#mayChain(cell, state);
    if (isChained || this.#isTotalWhole) this.#total = addTo(this.#type, this.#total, state);
    if (typeof cell === "object") {
      this.#grow(cell, state);
    } else {
      if (cell === NO_PART) this.#cellBytes += ENTRY_OVERHEAD_BYTES + group.length;
      const after = isChained ? this.#chain(cell, state) : this.#unchain(cell, state);
      this.#cells.set(cell === NO_PART ? ownCopyOf(group) : group, after);
    }
    this.byteLength = this.#cellBytes + this.#parts.length + (this.#total?.byteLength ?? 0);
  }

  /** Callers must not change the states that this class returns. */
  get(group: string): CellState | undefined {
    const cell = this.#cells.get(group);
    return typeof cell === "number" ? this.#unionFrom(cell) : cell;
  }

  /** Like `get`, but a cell of one part stays encoded. The result is valid until the next `add`. */
  peek(group: string): Operand | undefined {
    const cell = this.#cells.get(group);
    if (typeof cell !== "number") return cell;
    return this.#parts.readInt32LE(cell + AT.previous) === NO_PART
      ? this.#partAt(cell)
      : this.#unionFrom(cell);
  }

  groups(): Iterable<string> {
    return this.#cells.keys();
  }

  *[Symbol.iterator](): Generator<[group: string, state: CellState]> {
    for (const [group, cell] of this.#cells)
      yield [group, typeof cell === "number" ? this.#unionFrom(cell)! : cell];
  }

  total(): CellState | undefined {
    if (this.#isTotalWhole) return this.#total;
    for (const cell of this.#cells.values())
      if (typeof cell === "object") this.#total = addTo(this.#type, this.#total, cell);
    this.#isTotalWhole = true;
    return this.#total;
  }

  /** An unbounded type is never chained, since its running total would double the memory. */
  #mayChain(last: number, state: Operand): state is Uint8Array {
    return (
      this.#type.storage.isBounded &&
      state instanceof Uint8Array &&
      this.#bytesWith(last, state) <= CHAIN_BYTES_MAX
    );
  }

  #bytesWith(last: number, state: Uint8Array): number {
    return AT.state + state.length + (last === NO_PART ? 0 : this.#parts.readUInt16LE(last + AT.chainBytes));
  }

  /** Returns the offset of the new part. */
  #chain(previous: number, state: Uint8Array): number {
    const start = this.#partsEnd;
    this.#partsEnd += AT.state + state.length;
    if (this.#partsEnd > this.#parts.length) {
      const larger = Buffer.alloc(this.#partsEnd + (start >> 1));
      larger.set(this.#parts);
      discard(this.#parts);
      this.#parts = larger;
    }
    this.#parts.writeInt32LE(previous, start + AT.previous);
    this.#parts.writeUInt16LE(this.#bytesWith(previous, state), start + AT.chainBytes);
    this.#parts.writeUInt16LE(state.length, start + AT.length);
    this.#parts.set(state, start + AT.state);
    return start;
  }

  #unchain(last: number, state: Operand): CellState {
    const union = addTo(this.#type, this.#unionFrom(last), state);
    this.#cellBytes += union.byteLength;
    return union;
  }

  #grow(union: CellState, state: Operand): void {
    this.#cellBytes -= union.byteLength;
    union.union(state);
    this.#cellBytes += union.byteLength;
  }

  #unionFrom(last: number): CellState | undefined {
    const parts = this.#parts;
    let union: CellState | undefined;
    for (let start = last; start !== NO_PART; start = parts.readInt32LE(start + AT.previous))
      union = addTo(this.#type, union, this.#partAt(start));
    return union;
  }

  #partAt(start: number): Uint8Array {
    return new Uint8Array(this.#parts.buffer, start + AT.state, this.#parts.readUInt16LE(start + AT.length));
  }
}
