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
import { NULL_LENGTH, Rejection } from "../assembly/codes.ts";
import { DeltaBuilder } from "./delta-builder.ts";
import { type Address, Kernel, type Listener } from "./kernel.ts";
import { PendingCoverage } from "./pending-coverage.ts";
import { Plan } from "./plan.ts";
import { reasonFor } from "./reasons.ts";
import type { TableCursor } from "./table-cursor.ts";

const NEWLINE = 0x0a;
const NO_TIMESTAMP = -1;
/** Lines are copied into the kernel in slices that stay in the processor's cache. */
const SLICE_BYTES = 64 * 1024;
/** Enough of a line to show that it is too long, even without its byte-order mark and carriage return. */
const LINE_BYTES_MAX = LIMITS.eventBytes + 8;
/** Roughly what V8 spends on a known group, besides its text. */
const GROUP_OVERHEAD_BYTES = 48;
const KNOWN_GROUPS_BYTES_MAX = 8 * 2 ** 20;

/** Where folding resumes. It is valid only for the same input, tallies and `now`, but in any folder for them. */
export interface Bookmark {
  /** A record's offset in its partition, or a line's offset in its bytes. */
  readonly offset: number;
  /** How much of the value at `offset` has been folded. None of it is in a tally yet. */
  readonly part?: number;
}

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
  next: Bookmark;
}

type OnReject = (location: number, reason: string) => void;

/** The state of the call to fold that is in progress. */
interface Call {
  readonly tallies: readonly SketchTally[];
  readonly now: number;
  readonly onReject: OnReject;
  /** The names in a table's header. */
  columns?: readonly string[];
}

/**
 * Folds the events of one source into deltas. Reuse an instance, since each has its own kernel. A call folds one step,
 * which takes little time and adds a few megabytes at most to `pendingBytes`, and says where to resume.
 */
export class EventFolder {
  readonly #kernel: Kernel;
  /** The address of each sketch's object in the kernel, by sketch name. */
  readonly #addresses = new Map<string, Address>();
  readonly #builders: readonly DeltaBuilder[];
  // Indexed by the kernel's group numbers, which survive a drain. Group objects would cost each cell a cache miss.
  readonly #groupNames: string[] = [];
  readonly #groupHashes: number[] = [];
  #groupBytes = 0;
  readonly #coverage = new PendingCoverage();
  readonly #shards: number;
  #call!: Call;

  constructor(sketches: readonly Sketch[], source: SourceDefinition, layout: Layout) {
    this.#shards = layout.shards;
    this.#builders = sketches.map((sketch) => new DeltaBuilder(sketch, layout));
    const listener: Partial<Listener> = {
      onReject: (location, rejection, byte) => {
        const call = this.#call;
        call.onReject(
          location,
          rejection === Rejection.Undecodable
            ? this.#kernel.schemas.reason
            : reasonFor(rejection, byte, source, call.columns),
        );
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
        if (group === 0) this.#groupNames.length = this.#groupHashes.length = this.#groupBytes = 0;
        const values = this.#readGroup(start, length);
        this.#builders[sketch]!.noteGroup(values);
        const name = encodeGroup(values);
        const hash = hashGroup(sketches[sketch]!, name);
        this.#groupBytes += GROUP_OVERHEAD_BYTES + name.length;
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
    this.#kernel = new Kernel(listener, source);

    this.#kernel.exports.setShards(layout.shards);
    const plan = new Plan(this.#kernel);
    if (source.each) plan.setEach(source.each);
    if (source.time) plan.setTime(source.time);
    for (const sketch of sketches) this.#addresses.set(sketch.name, plan.addSketch(sketch));
  }

  /**
   * Folds a step of the batch's records into the sketches of `tallies`. `previousTimestamp` is the timestamp of the
   * partition's earlier records, against which lateness is measured.
   */
  foldBatch(
    batch: RecordBatch,
    from: Bookmark,
    tallies: readonly SketchTally[],
    now: number,
    onReject: OnReject,
    previousTimestamp = NO_TIMESTAMP,
  ): Bookmark {
    if (batch.count === 0) return { offset: batch.next };
    this.#begin(tallies, now, onReject, from, previousTimestamp);
    const offset = this.#kernel.readBatch(batch, from.offset);
    this.#kernel.exports.finish();
    const latenessMs = this.#kernel.exports.latenessMs();
    for (const { sketch } of tallies) this.#coverage.noteLateness(sketch, latenessMs);
    return { offset, part: this.#kernel.exports.foldedPart() };
  }

  /** Folds a step of NDJSON. `firstLine` is the number of the line at `from`. */
  foldLines(
    bytes: Uint8Array,
    from: Bookmark,
    firstLine: number,
    tallies: readonly SketchTally[],
    now: number,
    onReject: OnReject,
  ): LineCounts {
    const { exports } = this.#kernel;
    this.#begin(tallies, now, onReject, from);
    const { lines, offset } = this.#readLines(bytes, from.offset, firstLine);
    exports.finish();
    const next = { offset, part: exports.foldedPart() };
    return { accepted: exports.acceptedEvents(), rejected: exports.rejectedEvents(), lines, next };
  }

  /** Folds a step of a table's rows, and moves the cursor past them. */
  foldRows(
    rows: TableCursor,
    tallies: readonly SketchTally[],
    now: number,
    onReject: OnReject,
  ): Pick<LineCounts, "accepted" | "rejected"> {
    const { exports } = this.#kernel;
    this.#begin(tallies, now, onReject, { offset: 0, part: rows.part });
    this.#call.columns = rows.table.names;
    rows.read(this.#kernel, true);
    exports.finish();
    return { accepted: exports.acceptedEvents(), rejected: exports.rejectedEvents() };
  }

  /** Folds nothing, but adds up keys times groups for a step of NDJSON, wherever a sketch reads several arrays. */
  countProducts(
    bytes: Uint8Array,
    from: number,
    tallies: readonly SketchTally[],
    now: number,
  ): { products: number; offset: number } {
    this.#begin(tallies, now, () => undefined, { offset: from });
    this.#kernel.exports.countOnly();
    const { offset } = this.#readLines(bytes, from, 1);
    return { products: this.#kernel.exports.productCount(), offset };
  }

  /** The size of what has been folded since the last drain. Callers drain on a timer, and when this is large. */
  get pendingBytes(): number {
    return this.#kernel.exports.pendingBytes();
  }

  get pendingCells(): number {
    return this.#kernel.exports.pendingCells();
  }

  /** The folder's memory. WebAssembly memory never shrinks, so only dropping the folder frees it. */
  get memoryBytes(): number {
    return this.#kernel.exports.touchedBytes() + this.#groupBytes;
  }

  /**
   * Removes and returns everything folded so far, by shard. One window and group may come as several cells. The folder
   * remembers the groups that it has seen, up to about `keptBytes` of them.
   */
  drain(keptBytes = Infinity): Map<number, SketchDelta[]> {
    this.#kernel.exports.drain(Math.min(keptBytes, KNOWN_GROUPS_BYTES_MAX));
    const deltas = new Map<number, SketchDelta[]>();
    for (const builder of this.#builders) builder.drainTo(deltas);
    this.#coverage.drainTo(deltas, this.#shards);
    return deltas;
  }

  #begin(
    tallies: readonly SketchTally[],
    now: number,
    onReject: OnReject,
    { part = 0 }: Bookmark,
    previousTimestamp = NO_TIMESTAMP,
  ): void {
    this.#call = { tallies, now, onReject };
    this.#kernel.exports.begin(now, previousTimestamp, part);
    for (const { sketch } of tallies) {
      const address = this.#addresses.get(sketch.name);
      assert(address !== undefined, "a tally must belong to one of the folder's sketches");
      this.#kernel.exports.includeSketch(address, horizonAt(sketch, now));
    }
  }

  /** Gives the kernel slices of whole lines until the step ends. A line that is far over the size limit is truncated. */
  #readLines(bytes: Uint8Array, from: number, firstLine: number): { lines: number; offset: number } {
    const { exports } = this.#kernel;
    let lines = 0;
    for (let start = from; start < bytes.length;) {
      const end = bytes.indexOf(NEWLINE, start + SLICE_BYTES) + 1 || bytes.length;
      const slice = bytes.subarray(start, Math.min(end, start + SLICE_BYTES + LINE_BYTES_MAX));
      lines += exports.foldLines(this.#kernel.load(slice), slice.length, firstLine + lines);
      if (exports.consumedBytes() < slice.length) return { lines, offset: start + exports.consumedBytes() };
      start = end;
    }
    return { lines, offset: bytes.length };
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
