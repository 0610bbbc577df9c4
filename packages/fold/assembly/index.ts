// The fold kernel. An event passes through it in this order:
//
//   records, lines   find the event in its framing
//   table            or find a row, and fill in the nodes from its cells
//   events           validate it (a reader, which fills in the nodes of paths) and read its time
//   extractor        for each sketch: read the fields, and test the `where` clauses
//   sketches         hash the keys or read them as ids, and add them to cells
//
// For dedupe, `records` passes events to `packed-events`, which uses the same scanner and extractor.

import { Bytes, scratch } from "./bytes";
import { normalizeNumber, scanNumber } from "./json/numbers";
import { Kind, Value } from "./value";

export { reserveSchema } from "./binary/framing";
export { discoverPaths, reportEvent } from "./binary/inspect";
export { touchedBytes } from "./bytes";
export { useZone } from "./clock";
export { drain, pendingBytes, pendingCells, setShards } from "./cells";
export {
  acceptedEvents,
  begin,
  countOnly,
  finish,
  foldedPart,
  latenessMs,
  includeSketch,
  productCount,
  rejectedEvents,
  setTimeField,
} from "./events";
export { splitJson, splitLines, splitStart, splitState } from "./json/splitter";
export { consumedBytes, foldLines } from "./lines";
export { addIdField, drainChunks, routingHashOf, startPacking, setSourcePartition } from "./packed-events";
export * from "./plan";
export { foldRecords } from "./records";
export { addNullMark } from "./table/cell";
export { addColumnName } from "./table/headings";
export { endsInQuotes, linesOfRows, readColumn, readRows, setTable } from "./table/rows";
export { setTimeFormat } from "./time";

const input = new Bytes();
const number = new Value();

/** Returns the address at which the host may write `length` bytes, replacing its previous input. */
export function reserveInput(length: i32): usize {
  return input.reset(length);
}

/** Normalizes a JSON number to a plain decimal at `numberStart`. Returns its length, or 0 if there is none. */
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
