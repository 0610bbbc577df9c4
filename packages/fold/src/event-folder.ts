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
import { DeltaBuilder } from "./delta-builder.ts";
import { type Address, Kernel, type Listener } from "./kernel.ts";
import { PendingCoverage } from "./pending-coverage.ts";
import { Plan } from "./plan.ts";
import { reasonFor } from "./reasons.ts";

const NEWLINE = 0x0a;
const NO_TIMESTAMP = -1;
/** Lines are copied into the kernel in slices that stay in the processor's cache. */
const SLICE_BYTES = 64 * 1024;
/** Enough of a line to show that it is too long, even without its byte-order mark and carriage return. */
const LINE_BYTES_MAX = LIMITS.eventBytes + 8;

/** A sketch that takes part in a call, with the tally that the call updates in place. */
export interface SketchTally {
  readonly sketch: Sketch;
  readonly tally: Tally;
}

export interface LineCounts {
  accepted: number;
  rejected: number;
  /** The number of lines, including blank ones. */
  lines: number;
}

type OnReject = (location: number, reason: string) => void;

/** The state of the `foldBatch` or `foldLines` call that is in progress. */
interface Call {
  readonly tallies: readonly SketchTally[];
  readonly now: number;
  readonly onReject: OnReject;
  /** Why a record could not be translated to JSON, by offset. */
  readonly reasons: ReadonlyMap<number, string> | undefined;
  rejected: number;
}

/** Folds the events of one source into deltas. Reuse an instance, since each has its own kernel. */
export class EventFolder {
  readonly #kernel: Kernel;
  /** The address of each sketch's object in the kernel, by sketch name. */
  readonly #addresses = new Map<string, Address>();
  readonly #builders: readonly DeltaBuilder[];
  // Indexed by the kernel's group numbers, which survive a drain. Group objects would cost each cell a cache miss.
  readonly #groupNames: string[] = [];
  readonly #groupHashes: number[] = [];
  readonly #coverage = new PendingCoverage();
  readonly #shards: number;
  #call!: Call;

  constructor(sketches: readonly Sketch[], source: SourceDefinition, layout: Layout) {
    this.#shards = layout.shards;
    this.#builders = sketches.map((sketch) => new DeltaBuilder(sketch, layout));
    const listener: Partial<Listener> = {
      onReject: (location, rejection, byte) => {
        const call = this.#call;
        call.rejected++;
        call.onReject(location, call.reasons?.get(location) ?? reasonFor(rejection, byte, source));
      },
      onTally: (index, added, filtered, missingKey, badKey, expired, rejected, tombstone) => {
        const { sketch, tally } = this.#call.tallies[index]!;
        if (expired > 0) this.#coverage.noteExpired(sketch, this.#call.now);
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
        this.#builders[sketch]!.add(window, this.#groupNames[group]!, low, high, hashes);
      },
    };
    this.#kernel = new Kernel(listener, source.timeZone);

    const plan = new Plan(this.#kernel);
    if (source.time) plan.setTime(source.time);
    for (const sketch of sketches) this.#addresses.set(sketch.name, plan.addSketch(sketch));
  }

  /**
   * Folds the records from offset `from` on into the sketches of `tallies`, and returns the offset to resume at. That
   * is before the batch's end if the batch expands so much that the caller should drain first. `previousTimestamp` is
   * the timestamp of the partition's earlier records, against which lateness is measured.
   */
  foldBatch(
    batch: RecordBatch,
    from: number,
    tallies: readonly SketchTally[],
    now: number,
    onReject: OnReject,
    previousTimestamp = NO_TIMESTAMP,
  ): number {
    if (batch.count === 0) return batch.next;
    this.#begin(tallies, now, onReject, batch, previousTimestamp);
    const reached = this.#kernel.readBatch(batch, from);
    this.#kernel.exports.finish();
    const latenessMs = this.#kernel.exports.latenessMs();
    for (const { sketch } of tallies) this.#coverage.noteLateness(sketch, latenessMs);
    return reached;
  }

  /** Folds NDJSON. A large body may come in pieces cut after newlines, each with the number of its first line. */
  foldLines(
    bytes: Uint8Array,
    firstLine: number,
    tallies: readonly SketchTally[],
    now: number,
    onReject: OnReject,
  ): LineCounts {
    const { exports } = this.#kernel;
    this.#begin(tallies, now, onReject);
    let lines = 0;
    let accepted = 0;
    for (const slice of slicesOf(bytes)) {
      lines += exports.foldLines(this.#kernel.load(slice), slice.length, firstLine + lines);
      accepted += exports.acceptedLines();
    }
    exports.finish();
    return { accepted, rejected: this.#call.rejected, lines };
  }

  /** The memory held by what has been folded since the last drain. Callers drain on a timer, and when this is large. */
  get pendingBytes(): number {
    let bytes = this.#kernel.exports.pendingBytes();
    for (const builder of this.#builders) bytes += builder.byteLength;
    return bytes;
  }

  /** Removes and returns everything folded so far, by shard. One window and group may come as several cells. */
  drain(): Map<number, SketchDelta[]> {
    this.#kernel.exports.drain();
    const deltas = new Map<number, SketchDelta[]>();
    for (const builder of this.#builders) builder.drainTo(deltas);
    this.#coverage.drainTo(deltas, this.#shards);
    return deltas;
  }

  /** Starts a call, which folds lines unless it has a `batch`. */
  #begin(
    tallies: readonly SketchTally[],
    now: number,
    onReject: OnReject,
    batch?: RecordBatch,
    previousTimestamp = NO_TIMESTAMP,
  ): void {
    this.#call = { tallies, now, onReject, reasons: batch?.translation?.reasons, rejected: 0 };
    this.#kernel.exports.begin(now, !batch, previousTimestamp);
    for (const { sketch } of tallies) {
      const address = this.#addresses.get(sketch.name);
      assert(address !== undefined, "a tally must belong to one of the folder's sketches");
      this.#kernel.exports.includeSketch(address, horizonAt(sketch, now));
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

/** Yields slices of whole lines. The last line of a slice is truncated if it is far over the size limit. */
function* slicesOf(bytes: Uint8Array): Generator<Uint8Array> {
  for (let start = 0; start < bytes.length;) {
    const end = bytes.indexOf(NEWLINE, start + SLICE_BYTES) + 1 || bytes.length;
    yield bytes.subarray(start, Math.min(end, start + SLICE_BYTES + LINE_BYTES_MAX));
    start = end;
  }
}
