import { discard } from "@sketchd/sketch";

/**
 * Cells of one window, in columns. Most cells hold a key or two, and an object for each would cost more in
 * allocation and garbage collection than reading the events did.
 */
export interface CellBatch {
  readonly window: number;
  /** One group on each line. A group is JSON, which has no raw newline. */
  readonly groups: string;
  readonly stateLengths: number[];
  readonly states: Uint8Array;
}

const SEPARATOR = "\n";
const UTF8_BYTES_PER_CHAR = 3;
// Upper bounds on what protobuf adds.
const BATCH_FRAMING_BYTES = 32;
const LENGTH_BYTES = 3;
/** A batch that is just short of this has room in a delta for the largest group and state. */
const FULL_BYTES = 128 * 1024;
const ROOM_BYTES_MIN = 64;

/** The size to split a large state into. Together with its group, such a piece fits a row and any cell batch. */
export const PIECE_BYTES = 240 * 1024;

/** An upper bound on a batch's size in a delta. */
export function bytesOfBatch({ groups, stateLengths, states }: CellBatch): number {
  const columns = groups.length * UTF8_BYTES_PER_CHAR + stateLengths.length * LENGTH_BYTES + states.length;
  return BATCH_FRAMING_BYTES + columns;
}

/** A batch of one cell. */
export function batchOfCell(window: number, group: string, state: Uint8Array): CellBatch {
  return { window, groups: group, stateLengths: [state.length], states: state };
}

/** Visits where each cell's group and state lie in their columns. */
export function forEachSpan(
  { groups, stateLengths, states }: CellBatch,
  visit: (groupStart: number, groupEnd: number, stateStart: number, stateEnd: number) => void,
): void {
  let [groupStart, stateStart] = [0, 0];
  for (const length of stateLengths) {
    if (groupStart > groups.length || stateStart + length > states.length) throw mismatch();
    const lineEnd = groups.indexOf(SEPARATOR, groupStart);
    const groupEnd = lineEnd < 0 ? groups.length : lineEnd;
    visit(groupStart, groupEnd, stateStart, stateStart + length);
    groupStart = groupEnd + 1;
    stateStart += length;
  }
  if (groupStart <= groups.length || stateStart !== states.length) throw mismatch();
}

function mismatch(): Error {
  return new Error("the groups and states of a cell batch don't match");
}

/** Each group and state is a view that keeps its whole column in memory. */
export function forEachCell(batch: CellBatch, visit: (group: string, state: Uint8Array) => void): void {
  const { groups, states } = batch;
  const { buffer, byteOffset } = states;
  forEachSpan(batch, (groupStart, groupEnd, start, end) =>
    visit(groups.slice(groupStart, groupEnd), new Uint8Array(buffer, byteOffset + start, end - start)),
  );
}

/** Gathers the cells of one batch. */
export class CellBatchWriter {
  /** An upper bound on their size in a delta. */
  byteLength = 0;
  readonly #window: number;
  readonly #groups: string[] = [];
  readonly #stateLengths: number[] = [];
  #states = Buffer.allocUnsafe(ROOM_BYTES_MIN);
  #statesLength = 0;

  constructor(window: number) {
    this.#window = window;
  }

  /** Further cells need another batch. */
  get isFull(): boolean {
    return this.byteLength >= FULL_BYTES;
  }

  /** The state must not be larger than 300 KB. */
  add(group: string, state: Uint8Array): void {
    const at = this.#statesLength;
    this.#statesLength += state.length;
    if (this.#statesLength > this.#states.length) {
      const larger = Buffer.allocUnsafe(this.#statesLength + at);
      larger.set(this.#states);
      discard(this.#states);
      this.#states = larger;
    }
    this.#states.set(state, at);
    this.#stateLengths.push(state.length);
    this.#groups.push(group);
    this.byteLength += (group.length + 1) * UTF8_BYTES_PER_CHAR + LENGTH_BYTES + state.length;
  }

  finish(): CellBatch {
    return {
      window: this.#window,
      groups: this.#groups.join(SEPARATOR),
      stateLengths: this.#stateLengths,
      states: this.#states.subarray(0, this.#statesLength),
    };
  }
}
