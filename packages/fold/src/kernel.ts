import { randomInt } from "node:crypto";
import { LIMITS, type RecordBatch } from "@sketchd/core";
import type { Fault, Root, Test } from "../assembly/codes.ts";
import { KERNEL_BASE64 } from "../generated/kernel.ts";
import { readDate } from "./dates.ts";
import { fromLocalIn } from "./zone.ts";

/** A place in the kernel's memory: of bytes, or of one of its objects. */
export type Address = number;

/** What assembly/index.ts exports. */
interface Exports {
  readonly memory: { readonly buffer: ArrayBuffer };
  reserveInput(length: number): Address;

  rootPlace(root: Root): Address;
  childPlace(parent: Address, name: Address, length: number): Address;
  newField(): Address;
  addPath(field: Address, place: Address): void;
  setTimeField(field: Address): void;
  useZone(): void;
  newSketch(windowMs: number, keepsIds: boolean): Address;
  addKeyField(sketch: Address, field: Address): void;
  addByField(sketch: Address, field: Address): void;
  addFilter(sketch: Address, field: Address, test: Test, negated: boolean, matchesNull: boolean): Address;
  addOperand(filter: Address, start: Address, length: number): void;

  begin(now: number, ofFile: boolean, previousTimestamp: number): void;
  ride(sketch: Address, horizon: number): void;
  foldRecords(
    start: Address,
    length: number,
    count: number,
    baseOffset: number,
    nextOffset: number,
    from: number,
    baseTimestamp: number,
    appendTime: number,
    /** The translation follows the records. */
    isTranslated: boolean,
  ): number;
  foldLines(start: Address, length: number, firstLine: number): number;
  acceptedLines(): number;
  finish(): void;
  latenessMs(): number;
  pendingBytes(): number;
  drain(): void;

  /** An `order` of 0 is none. */
  packFor(shards: number, order: Address): void;
  addIdField(field: Address): void;
  setHome(partition: number): void;
  drainParcels(): void;

  readNumber(start: Address, length: number): number;
  numberStart(): Address;
}

/** What the kernel reports. Addresses are good until the listener returns. */
export interface Listener {
  /** `position` is an offset or a line; `byte` counts from 1 within the event. */
  onReject(position: number, fault: Fault, byte: number): void;
  /** At `finish`, for each rider in the order given. */
  onTally(
    rider: number,
    added: number,
    filtered: number,
    missingKey: number,
    badKey: number,
    expired: number,
    rejected: number,
    tombstone: number,
  ): void;
  /** Introduces a group, before any cell of it. Numbers count up, and now and then start again from 0. */
  onGroup(group: number, sketch: number, start: Address, length: number): void;
  /** During `drain`, or while folding if the kernel fills up. */
  onCell(sketch: number, group: number, window: number, hashes: Address, count: number): void;
  /** During `drainParcels`, or while packing if one is full. */
  onParcel(shard: number, start: Address, length: number): void;
}

const compiled = new WebAssembly.Module(Buffer.from(KERNEL_BASE64, "base64"));

const SILENCE: Listener = { onReject() {}, onTally() {}, onGroup() {}, onCell() {}, onParcel() {} };

/** Upper case, because lower case depends on context: a sigma changes at the end of a word. */
export function foldCase(text: string): string {
  return text.toUpperCase();
}

/** One instance of the kernel, with a memory of its own. */
export class Kernel {
  readonly exports: Exports;
  #bytes = Buffer.alloc(0);
  #memory = new ArrayBuffer(0);

  /** Times with no offset are in `timeZone`, or else in UTC. */
  constructor(listener: Partial<Listener> = {}, timeZone?: string) {
    const fromLocal = timeZone === undefined ? (local: number) => local : fromLocalIn(timeZone);
    const host = {
      ...SILENCE,
      ...listener,
      fromLocal,
      readDate: (text: Address, length: number) => {
        const time = readDate(this.text(text, length), fromLocal);
        return time === "ambiguous" ? Infinity : (time ?? NaN);
      },
      random: () => randomInt(2 ** 32),
      contains: (text: Address, textLength: number, part: Address, partLength: number) =>
        foldCase(this.text(text, textLength)).includes(this.text(part, partLength)),
    };
    this.exports = new WebAssembly.Instance<Exports>(compiled, { host, limits: LIMITS }).exports;
    if (timeZone !== undefined) this.exports.useZone();
  }

  // When the memory grows, views of it become empty.
  get bytes(): Buffer {
    if (this.#bytes.length === 0) {
      this.#memory = this.exports.memory.buffer;
      this.#bytes = Buffer.from(this.#memory);
    }
    return this.#bytes;
  }

  words(start: Address, count: number): Uint32Array {
    // A kept buffer, since asking the memory or a view for it is a call into V8.
    return new Uint32Array(this.#bytes.length > 0 ? this.#memory : this.bytes.buffer, start, count);
  }

  /** Copies bytes in, over those loaded before. */
  load(bytes: Uint8Array): Address {
    const start = this.exports.reserveInput(bytes.length);
    this.bytes.set(bytes, start);
    return start;
  }

  /** Walks a batch's records from the offset `from` on, and returns the offset to go on from. */
  walk(batch: RecordBatch, from: number): number {
    const { records, count, baseOffset, next, baseTimestamp, appendTime = NaN, translation } = batch;
    const start = this.load(translation ? Buffer.concat([records, translation.json]) : records);
    return this.exports.foldRecords(
      start,
      records.length,
      count,
      baseOffset,
      next,
      from,
      baseTimestamp,
      appendTime,
      translation !== undefined,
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
