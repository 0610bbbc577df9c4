import { discard } from "../discard.ts";

/**
 * Cells of one window, in columns. Most cells hold a key or two, and objects for each would cost more to make
 * and to collect than reading the events did.
 */
export interface CellBatch {
  readonly window: number;
  /** One a line: JSON has no raw newline. */
  readonly groups: string;
  readonly stateLengths: number[];
  readonly states: Uint8Array;
}

const SEPARATOR = "\n";
const UTF8_BYTES_PER_CHAR = 3;
// Upper bounds on what protobuf adds.
const RUN_FRAMING_BYTES = 32;
const LENGTH_BYTES = 3;
/** A run that is just short of this has room in a delta for the largest group and state. */
const FULL_BYTES = 128 * 1024;
const ROOM_BYTES_MIN = 64;

/** The most that a run takes in a delta. */
export function bytesOfBatch({ groups, stateLengths, states }: CellBatch): number {
  const columns = groups.length * UTF8_BYTES_PER_CHAR + stateLengths.length * LENGTH_BYTES + states.length;
  return RUN_FRAMING_BYTES + columns;
}

/** A run of one cell. */
export function batchOfCell(window: number, group: string, state: Uint8Array): CellBatch {
  return { window, groups: group, stateLengths: [state.length], states: state };
}

/** Each group and state is a view that keeps its whole column in memory. */
export function forEachCell(run: CellBatch, visit: (group: string, state: Uint8Array) => void): void {
  const { stateLengths, states } = run;
  const groups = run.groups.split(SEPARATOR);
  const statesLength = stateLengths.reduce((sum, length) => sum + length, 0);
  if (groups.length !== stateLengths.length || statesLength !== states.length) {
    throw new Error("the groups and states of a run don't match");
  }
  const { buffer } = states;
  for (let cell = 0, at = states.byteOffset; cell < groups.length; at += stateLengths[cell++]!) {
    visit(groups[cell]!, new Uint8Array(buffer, at, stateLengths[cell]));
  }
}

/** Gathers the cells of one run. */
export class CellBatchWriter {
  /** The most that they take in a delta. */
  byteLength = 0;
  readonly #window: number;
  readonly #groups: string[] = [];
  readonly #stateLengths: number[] = [];
  #states = Buffer.allocUnsafe(ROOM_BYTES_MIN);
  #statesLength = 0;

  constructor(window: number) {
    this.#window = window;
  }

  /** Further cells need another run. */
  get isFull(): boolean {
    return this.byteLength >= FULL_BYTES;
  }

  /** A state takes at most 300 KB. */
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
