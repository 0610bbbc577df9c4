import { SketchError } from "../errors.ts";
import { sortDistinct, sortingSpace } from "../kernel.ts";
import { CONTAINER_IDS, SequenceWriter } from "./containers.ts";

/** Unsigned 64-bit integers, each as its low half and then its high half. */
export type Ids = Uint32Array;

const SIGN_BIT = 1 << 31;
const lows = new Uint16Array(CONTAINER_IDS);
const whole = new BigUint64Array(1);
const halves = new Uint32Array(whole.buffer);

export function idsOf(values: readonly (number | bigint)[]): Ids {
  const ids = new Uint32Array(2 * values.length);
  for (let i = 0; i < values.length; i++) idInto(ids, 2 * i, values[i]!);
  return ids;
}

/** Writes the low and the high half of an id at `at`. A number must be a safe integer. */
export function idInto(ids: Ids, at: number, id: number | bigint): void {
  if (typeof id === "number" ? id < 0 : BigInt.asUintN(64, id) !== id)
    throw new SketchError("bad_option", `an id is from 0 to 2^64 - 1, not ${id}`);
  if (typeof id === "number") {
    ids[at] = id;
    ids[at + 1] = id / 2 ** 32;
  } else {
    whole[0] = id;
    ids[at] = halves[0]!;
    ids[at + 1] = halves[1]!;
  }
}

/** The key of an id's container. A double holds 48 bits exactly. */
export function keyOf(low: number, high: number): number {
  return high * CONTAINER_IDS + (low >>> 16);
}

/** Builds the sequence of containers for these ids, which may repeat and come in any order. */
export function sequenceOf(ids: Ids): Uint8Array {
  const sorted = sort(ids);
  const writer = new SequenceWriter(4 * sorted.length);
  for (let i = 0; i < sorted.length;) {
    const key = keyOf(sorted[i]!, sorted[i + 1]!);
    let count = 0;
    for (; i < sorted.length && keyOf(sorted[i]!, sorted[i + 1]!) === key; i += 2) {
      const low = sorted[i]! & 0xffff;
      if (count === 0 || low !== lows[count - 1]) lows[count++] = low;
    }
    writer.addList(key, lows, count);
  }
  return writer.finish();
}

function sort(ids: Ids): Ids {
  const count = ids.length / 2;
  if (count < 2) return ids;
  const sorted = ids.slice();
  for (let i = 3; i < ids.length; i += 2) {
    if (ids[i] !== ids[1]) return new Uint32Array(new BigUint64Array(sorted.buffer).sort().buffer);
  }
  // These ids share their high half, as those from a counter do, so the kernel's much faster radix sort applies.
  const space = sortingSpace(count);
  for (let i = 0; i < count; i++) space[i] = ids[2 * i]! ^ SIGN_BIT;
  const distinct = sortDistinct(count);
  for (let i = 0; i < distinct; i++) sorted[2 * i] = space[i]! ^ SIGN_BIT;
  return distinct === count ? sorted : sorted.subarray(0, 2 * distinct);
}
