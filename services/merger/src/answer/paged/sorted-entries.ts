// Puts the unions in memory in the order of their keys. Sorting their strings, and then looking each one up, would miss
// the processor's cache many times for each, and leave the garbage collector a string for each. So the keys and the small
// states are first copied, in the order in which they lie, into one buffer of records:
//
//   the key's length, 2 bytes | the state's length, 2 | the key's UTF-16 code units | the state, padded to 2 bytes
import { discard } from "@sketchd/core";
import type { PackedUnions } from "../../state/paged/packed-unions.ts";
import type { Operand } from "../../state/unions.ts";

/** Positions in a record, in code units. Even escaped, the largest group has fewer than 2^16. */
const AT = { keyLength: 0, stateLength: 1, key: 2 };
/** A larger state has the length 0 in its record, and is looked up. */
const STATE_BYTES_MAX = 256;
const USUAL_RECORD_UNITS = 32;
const KEY_END = -1;

/** A key, and the union of its states. It has the shape of a row, so that a decoded page needs no copy. */
export interface Entry {
  readonly group: string;
  readonly state: Operand;
}

/** Iterates in the order of JavaScript's strings. The unions must not change meanwhile. */
export class SortedEntries {
  readonly #unions: PackedUnions;
  readonly #starts: Int32Array;
  readonly #units: Uint16Array;

  constructor(unions: PackedUnions) {
    this.#unions = unions;
    this.#starts = new Int32Array(unions.size);
    this.#units = recordsOf(unions, this.#starts);
    sortRecords(this.#units, this.#starts, 0, unions.size, 0);
  }

  get byteLength(): number {
    return this.#starts.byteLength + this.#units.byteLength;
  }

  *[Symbol.iterator](): Generator<Entry> {
    const units = this.#units;
    const { buffer } = units;
    const bytes = Buffer.from(buffer);
    for (const start of this.#starts) {
      const keyEnd = 2 * (start + AT.key + units[start + AT.keyLength]!);
      const group = bytes.toString("utf16le", 2 * (start + AT.key), keyEnd);
      const length = units[start + AT.stateLength]!;
      yield { group, state: length > 0 ? new Uint8Array(buffer, keyEnd, length) : this.#unions.get(group)! };
    }
  }
}

/** Also fills in where each record starts. */
function recordsOf(unions: PackedUnions, starts: Int32Array): Uint16Array {
  let units = new Uint16Array(starts.length * USUAL_RECORD_UNITS);
  let bytes = new Uint8Array(units.buffer);
  let [count, at] = [0, 0];
  for (const key of unions.groups()) {
    const state = unions.get(key)!;
    const stateLength = ArrayBuffer.isView(state) && state.length <= STATE_BYTES_MAX ? state.length : 0;
    const end = at + AT.key + key.length + ((stateLength + 1) >> 1);
    if (end > units.length) {
      const longer = new Uint16Array(at + end);
      longer.set(units);
      discard(units);
      [units, bytes] = [longer, new Uint8Array(longer.buffer)];
    }
    starts[count++] = at;
    units[at + AT.keyLength] = key.length;
    units[at + AT.stateLength] = stateLength;
    at += AT.key;
    for (let index = 0; index < key.length; index++) units[at++] = key.charCodeAt(index);
    if (stateLength > 0) bytes.set(state as Uint8Array, 2 * at);
    at = end;
  }
  return units;
}

/**
 * Sorts the records in [from, to) of `starts`, whose keys share `depth` units, by three-way radix quicksort (Bentley and
 * Sedgewick, "Fast algorithms for sorting and searching strings", 1997).
 */
function sortRecords(units: Uint16Array, starts: Int32Array, from: number, to: number, depth: number): void {
  // The keys are distinct, so at most one of them ends at any depth.
  for (; to - from > 1; depth++) {
    const pivot = unitOf(units, starts[from + Math.floor(Math.random() * (to - from))]!, depth);
    let [less, greater] = [from, to];
    for (let at = from; at < greater;) {
      const start = starts[at]!;
      const unit = unitOf(units, start, depth);
      if (unit > pivot) {
        starts[at] = starts[--greater]!;
        starts[greater] = start;
      } else if (unit < pivot) {
        starts[at++] = starts[less]!;
        starts[less++] = start;
      } else {
        at++;
      }
    }
    sortRecords(units, starts, from, less, depth);
    sortRecords(units, starts, greater, to, depth);
    from = less;
    to = greater;
  }
}

function unitOf(units: Uint16Array, start: number, depth: number): number {
  return depth < units[start + AT.keyLength]! ? units[start + AT.key + depth]! : KEY_END;
}
