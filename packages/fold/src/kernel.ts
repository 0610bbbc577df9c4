import { randomInt } from "node:crypto";
import { LIMITS, type RecordBatch, type SourceDefinition } from "@sketchd/core";
import type { ValueMode } from "../assembly/binary/codes.ts";
import { NO_TIME, type Operator, type Rejection, type Root, TimeFormat } from "../assembly/codes.ts";
import { KERNEL_BASE64 } from "../generated/kernel.ts";
import { SchemaHost } from "./binary/schema-host.ts";
import { readDate } from "./dates.ts";
import { fromLocalIn } from "./zone.ts";

/** An address in the kernel's memory, either of bytes or of one of its objects. */
export type Address = number;

/** What assembly/index.ts exports. */
interface Exports {
  readonly memory: { readonly buffer: ArrayBuffer };
  reserveInput(length: number): Address;
  touchedBytes(): number;

  rootNode(root: Root): Address;
  childNode(parent: Address, name: Address, length: number): Address;
  eachNode(parent: Address, name: Address, length: number): Address;
  newField(): Address;
  addPath(field: Address, node: Address): void;
  setTimeField(field: Address): void;
  setTimeFormat(format: TimeFormat): void;
  useZone(): void;
  setShards(count: number): void;
  newSketch(windowMs: number, keepsIds: boolean, shardsByKey: boolean): Address;
  addKeyField(sketch: Address, field: Address): void;
  addByField(sketch: Address, field: Address): void;
  addWhere(
    sketch: Address,
    field: Address,
    operator: Operator,
    negated: boolean,
    matchesNull: boolean,
  ): Address;
  addOperand(clause: Address, start: Address, length: number): void;
  addBound(clause: Address, passing: number, start: Address, length: number): void;

  begin(now: number, previousTimestamp: number, skippedPart: number): void;
  countOnly(): void;
  includeSketch(sketch: Address, horizon: number): void;
  foldRecords(
    start: Address,
    length: number,
    count: number,
    baseOffset: number,
    nextOffset: number,
    from: number,
    baseTimestamp: number,
    appendTime: number,
    mode: ValueMode,
  ): number;
  reserveSchema(length: number, replacesAll: boolean): Address;
  discoverPaths(): void;
  reportEvent(): void;
  foldLines(start: Address, length: number, firstLine: number): number;
  setTable(
    separator: number,
    columns: number,
    hasDirectives: boolean,
    endsInCr: boolean,
    numberColumn: number,
    codeColumn: number,
    rejectsNotes: boolean,
  ): void;
  addNullMark(start: Address, length: number): void;
  addColumnName(start: Address, length: number): void;
  readColumn(column: number, node: Address): void;
  readRows(
    start: Address,
    length: number,
    wanted: number,
    isLast: boolean,
    firstLine: number,
    folds: boolean,
  ): number;
  linesOfRows(): number;
  endsInQuotes(): boolean;
  splitJson(start: Address, length: number, state: number): number;
  splitStart(): Address;
  splitLines(): number;
  splitState(): number;
  acceptedEvents(): number;
  rejectedEvents(): number;
  consumedBytes(): number;
  foldedPart(): number;
  productCount(): number;
  finish(): void;
  latenessMs(): number;
  pendingBytes(): number;
  pendingCells(): number;
  drain(knownBytesMax: number): void;

  /** `order` is the address of a field, or 0 for none. */
  startPacking(shards: number, order: Address): void;
  addIdField(field: Address): void;
  setSourcePartition(partition: number): void;
  drainChunks(): void;
  routingHashOf(id: Address, length: number): number;

  readNumber(start: Address, length: number): number;
  numberStart(): Address;
}

/** The kernel's callbacks. An address is valid only until the callback returns. */
export interface Listener {
  /** `location` is an offset or a line number. `byte` counts from 1 within the value: bytes, or for a bad time, events. */
  onReject(location: number, rejection: Rejection, byte: number): void;
  /** Called by `finish` for each sketch of the call. `index` counts the calls to `includeSketch`. */
  onTally(
    index: number,
    added: number,
    filtered: number,
    missingKey: number,
    badKey: number,
    expired: number,
    rejected: number,
    tombstone: number,
  ): void;
  /** Announces a group before any of its cells. Group numbers count up, and occasionally restart from 0. */
  onGroup(group: number, sketch: number, start: Address, length: number): void;
  /** Called during `drain`. */
  onCell(sketch: number, group: number, window: number, hashes: Address, count: number): void;
  /** Called during `drainChunks`, or while packing if a batch is full. */
  onRoutedBatch(shard: number, start: Address, length: number): void;
  /** Called for `ValueMode.ListIds`, perhaps several times for one id. */
  onSchemaUse(id: Address, length: number, count: number, offset: number, timestamp: number): void;
  /** Called by `reportEvent`, which follows each node with its values and then with its children. */
  onNode(depth: number, name: Address, length: number, isArray: boolean): void;
  onValue(hasText: boolean, start: Address, length: number): void;
}

const compiled = new WebAssembly.Module(Buffer.from(KERNEL_BASE64, "base64"));

const TIME_FORMATS = {
  dmy: TimeFormat.DayFirst,
  mdy: TimeFormat.MonthFirst,
  days: TimeFormat.Days,
  seconds: TimeFormat.Seconds,
  millis: TimeFormat.Millis,
  micros: TimeFormat.Micros,
  nanos: TimeFormat.Nanos,
};

const NO_LISTENER: Listener = {
  onReject() {},
  onTally() {},
  onGroup() {},
  onCell() {},
  onRoutedBatch() {},
  onSchemaUse() {},
  onNode() {},
  onValue() {},
};

/** Folds to upper case, because lower case depends on context: a sigma changes at the end of a word. */
export function foldCase(text: string): string {
  return text.toUpperCase();
}

/** One instance of the WebAssembly kernel, with its own memory. */
export class Kernel {
  readonly exports: Exports;
  readonly schemas: SchemaHost = new SchemaHost(this);
  /** Called by `readRows` to ask whether a row is no event. Each of its cells follows its 32-bit length. */
  isHeading: ((cells: Address, length: number, startsFile: boolean) => boolean) | undefined;
  #bytes = Buffer.alloc(0);
  #memory = new ArrayBuffer(0);

  /** Times that have no UTC offset are read in `timeZone`, or in UTC by default. */
  constructor(
    listener: Partial<Listener> = {},
    { timeFormat, timeZone }: Pick<SourceDefinition, "timeFormat" | "timeZone"> = {},
  ) {
    const fromLocal = timeZone === undefined ? (local: number) => local : fromLocalIn(timeZone);
    const host = {
      ...NO_LISTENER,
      ...listener,
      ...this.schemas.imports,
      fromLocal,
      readDate: (text: Address, length: number) => {
        const time = readDate(this.text(text, length), timeFormat, fromLocal);
        return typeof time === "number" ? time : NO_TIME + time.rejection;
      },
      isHeading: (cells: Address, length: number, startsFile: number) =>
        this.isHeading!(cells, length, startsFile !== 0),
      random: () => randomInt(2 ** 32),
      contains: (text: Address, textLength: number, part: Address, partLength: number) =>
        foldCase(this.text(text, textLength)).includes(this.text(part, partLength)),
    };
    this.exports = new WebAssembly.Instance<Exports>(compiled, { host, limits: LIMITS }).exports;
    if (timeFormat !== undefined) this.exports.setTimeFormat(TIME_FORMATS[timeFormat]);
    if (timeZone !== undefined) this.exports.useZone();
  }

  // When the memory grows, existing views of it become empty, and must be recreated.
  get bytes(): Buffer {
    if (this.#bytes.length === 0) {
      this.#memory = this.exports.memory.buffer;
      this.#bytes = Buffer.from(this.#memory);
    }
    return this.#bytes;
  }

  words(start: Address, count: number): Uint32Array {
    // The ArrayBuffer is cached, since getting it from the memory or from a view is a call into V8.
    return new Uint32Array(this.#bytes.length > 0 ? this.#memory : this.bytes.buffer, start, count);
  }

  /** Copies bytes into the kernel, replacing those that were loaded before. */
  load(bytes: Uint8Array): Address {
    const start = this.exports.reserveInput(bytes.length);
    this.bytes.set(bytes, start);
    return start;
  }

  /** Folds or packs a batch's records from the offset `from` on, and returns the offset to resume at. */
  readBatch(batch: RecordBatch, from: number, mode: ValueMode = this.schemas.use(batch.schemas)): number {
    const { records, count, baseOffset, next, baseTimestamp, appendTime = NaN } = batch;
    const start = this.load(records);
    return this.exports.foldRecords(
      start,
      records.length,
      count,
      baseOffset,
      next,
      from,
      baseTimestamp,
      appendTime,
      mode,
    );
  }

  loadText(text: string): [start: Address, length: number] {
    const bytes = Buffer.from(text);
    return [this.load(bytes), bytes.length];
  }

  text(start: Address, length: number): string {
    return this.bytes.toString("utf8", start, start + length);
  }
}
