// The fold kernel. An event passes through it in this order:
//
//   records, lines   find the event in its framing
//   events           check it (json/, which fills in places) and read its time
//   extractor        for each sketch: fields, filters, and a verdict
//   sketches         hash the keys or read them as ids, and add them to cells
//
// For dedupe, records go to parcels in place of events, and meet the same scanner and extractor.

import { Bytes, scratch } from "./bytes";
import { normalizeNumber, scanNumber } from "./json/numbers";
import { Kind, Value } from "./value";

export { drain, pendingBytes } from "./cells";
export { begin, finish, latenessMs, ride, setTimeField } from "./events";
export { acceptedLines, foldLines } from "./lines";
export { addIdField, drainParcels, packFor, setHome } from "./parcels";
export * from "./plan";
export { foldRecords } from "./records";
export { useZone } from "./time";

const input = new Bytes();
const number = new Value();

/** Where the host may write `length` bytes, in place of those it wrote last. */
export function reserveInput(length: i32): usize {
  return input.reset(length);
}

/** The length of a literal's plain decimal, which is left at `numberStart`; 0 if it has none. */
export function readNumber(start: usize, length: i32): i32 {
  store<u8>(start + length, 0);
  if (scanNumber(start) != start + length) return 0;
  scratch.length = 0;
  number.set(Kind.Number, start, length);
  normalizeNumber(number);
  return number.kind == Kind.Opaque ? 0 : number.length;
}

export function numberStart(): usize {
  return number.start;
}
