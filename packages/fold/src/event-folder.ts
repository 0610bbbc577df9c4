import assert from "node:assert";
import {
  encodeGroup,
  type GroupValues,
  hashGroup,
  horizonAt,
  type Layout,
  LIMITS,
  type RecordBatch,
  type Sketch,
  type SketchDelta,
  type SourceDefinition,
  type Tally,
} from "@sketchd/core";
import { NULL_LENGTH } from "../assembly/codes.ts";
import { type Address, Kernel, type Listener } from "./kernel.ts";
import { Notices } from "./notices.ts";
import { Outbox } from "./outbox.ts";
import { Plan } from "./plan.ts";
import { reasonFor } from "./reasons.ts";

const NEWLINE = 0x0a;
const NO_TIMESTAMP = -1;
/** Lines are copied into the kernel in slices that stay in the processor's cache. */
const SLICE_BYTES = 64 * 1024;
/** Enough of a line to show that it is too long, even less a byte-order mark and a carriage return. */
const LINE_BYTES_MAX = LIMITS.eventBytes + 8;

/** A sketch that takes part in a call. Its tally is added to in place. */
export interface SketchTally {
  readonly sketch: Sketch;
  readonly tally: Tally;
}

export interface LineCounts {
  accepted: number;
  rejected: number;
  /** Blank ones too. */
  lines: number;
}

type OnReject = (position: number, reason: string) => void;

/** Folds the events of one source into deltas. Make one and keep it: each holds a kernel of its own. */
export class EventFolder {
  readonly #kernel: Kernel;
  /** Each sketch's object in the kernel, by name. */
  readonly #addresses = new Map<string, Address>();
  readonly #outboxes: readonly Outbox[];
  // By the kernel's group numbers, which outlast a drain. An object for each would cost every cell a cache miss.
  readonly #groupNames: string[] = [];
  readonly #groupHashes: number[] = [];
  readonly #notices = new Notices();
  readonly #shards: number;

  // Of the current call.
  #now = 0;
  #riders: readonly SketchTally[] = [];
  #onReject: OnReject | undefined;
  #rejections = 0;

  constructor(sketches: readonly Sketch[], source: SourceDefinition, layout: Layout) {
    this.#shards = layout.shards;
    this.#outboxes = sketches.map((sketch) => new Outbox(sketch, layout));
    const listener: Partial<Listener> = {
      onReject: (position, fault, byte) => {
        this.#rejections++;
        this.#onReject?.(position, reasonFor(fault, byte, source));
      },
      onTally: (rider, added, filtered, missingKey, badKey, expired, rejected, tombstone) => {
        const { sketch, tally } = this.#riders[rider]!;
        if (expired > 0) this.#notices.noteExpired(sketch, this.#now);
        tally.added += added;
        tally.filtered += filtered;
        tally.missingKey += missingKey;
        tally.badKey += badKey;
        tally.expired += expired;
        tally.rejected += rejected;
        tally.tombstone += tombstone;
      },
      onGroup: (group, sketch, start, length) => {
        if (group === 0) this.#groupNames.length = this.#groupHashes.length = 0;
        const name = encodeGroup(this.#readGroup(start, length));
        const hash = hashGroup(sketches[sketch]!, name);
        this.#groupNames.push(name);
        this.#groupHashes.push(hash[0]! | 0, hash[1]! | 0);
      },
      onCell: (sketch, group, window, start, count) => {
        const hashes = this.#kernel.words(start, 2 * count);
        const low = this.#groupHashes[2 * group]!;
        const high = this.#groupHashes[2 * group + 1]!;
        this.#outboxes[sketch]!.add(window, this.#groupNames[group]!, low, high, hashes);
      },
    };
    this.#kernel = new Kernel(listener, source.timeZone);

    const plan = new Plan(this.#kernel);
    if (source.time) plan.setTime(source.time);
    for (const sketch of sketches) this.#addresses.set(sketch.name, plan.addSketch(sketch));
  }

  /**
   * Folds the records at offsets from `from` on, for these riders only, and returns the offset to go on from.
   * That is short of the batch's end if it unfolds into so much that the caller should drain first.
   * `previousTimestamp` is that of the partition's records before these, by which events may be late.
   */
  foldBatch(
    batch: RecordBatch,
    from: number,
    riders: readonly SketchTally[],
    now: number,
    onReject: OnReject,
    previousTimestamp = NO_TIMESTAMP,
  ): number {
    if (batch.count === 0) return batch.next;
    const reasons = batch.translation?.reasons;
    this.#begin(
      riders,
      now,
      false,
      (offset, reason) => onReject(offset, reasons?.get(offset) ?? reason),
      previousTimestamp,
    );
    const reached = this.#kernel.walk(batch, from);
    this.#kernel.exports.finish();
    const latenessMs = this.#kernel.exports.latenessMs();
    for (const { sketch } of riders) this.#notices.noteLateness(sketch, latenessMs);
    return reached;
  }

  /** Folds NDJSON. A large body may come in pieces cut after newlines, each with the number of its first line. */
  foldLines(
    bytes: Uint8Array,
    firstLine: number,
    riders: readonly SketchTally[],
    now: number,
    onReject: OnReject,
  ): LineCounts {
    const { exports } = this.#kernel;
    this.#begin(riders, now, true, onReject);
    let lines = 0;
    let accepted = 0;
    for (const slice of slicesOf(bytes)) {
      lines += exports.foldLines(this.#kernel.load(slice), slice.length, firstLine + lines);
      accepted += exports.acceptedLines();
    }
    exports.finish();
    return { accepted, rejected: this.#rejections, lines };
  }

  /** Memory held by what has been folded since the last drain. Callers drain by time and by this. */
  get pendingBytes(): number {
    let bytes = this.#kernel.exports.pendingBytes();
    for (const outbox of this.#outboxes) bytes += outbox.byteLength;
    return bytes;
  }

  /** Takes everything folded so far, by shard. A window and group may come as several cells. */
  drain(): Map<number, SketchDelta[]> {
    this.#kernel.exports.drain();
    const deltas = new Map<number, SketchDelta[]>();
    for (const outbox of this.#outboxes) outbox.moveTo(deltas);
    this.#notices.moveTo(deltas, this.#shards);
    return deltas;
  }

  #begin(
    riders: readonly SketchTally[],
    now: number,
    ofFile: boolean,
    onReject: OnReject,
    previousTimestamp = NO_TIMESTAMP,
  ): void {
    this.#now = now;
    this.#riders = riders;
    this.#onReject = onReject;
    this.#rejections = 0;
    this.#kernel.exports.begin(now, ofFile, previousTimestamp);
    for (const { sketch } of riders) {
      const address = this.#addresses.get(sketch.name);
      assert(address !== undefined, "a rider must be one of the folder's sketches");
      this.#kernel.exports.ride(address, horizonAt(sketch, now));
    }
  }

  #readGroup(start: Address, length: number): GroupValues {
    const values: (string | null)[] = [];
    for (let at = start; at < start + length;) {
      const valueLength = this.#kernel.bytes.readUInt16LE(at);
      values.push(valueLength === NULL_LENGTH ? null : this.#kernel.text(at + 2, valueLength));
      at += valueLength === NULL_LENGTH ? 2 : 2 + valueLength;
    }
    return values;
  }
}

/** Whole lines, but for the last of a slice, which is cut short if it is far too long. */
function* slicesOf(bytes: Uint8Array): Generator<Uint8Array> {
  for (let start = 0; start < bytes.length;) {
    const end = bytes.indexOf(NEWLINE, start + SLICE_BYTES) + 1 || bytes.length;
    yield bytes.subarray(start, Math.min(end, start + SLICE_BYTES + LINE_BYTES_MAX));
    start = end;
  }
}
