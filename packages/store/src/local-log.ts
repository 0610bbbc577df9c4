// A log in a store's rows. A partition's records and its span change in one write.
//
//   record/{partition}/{offset, in 14 hex digits}   LocalRecord
//   span/{partition}                                LocalSpan
import { EventEmitter, once } from "node:events";
import { Batcher, Mutex } from "@sketchd/async";
import {
  type Change,
  type Log,
  type LogRecord,
  type LogSlice,
  positionAt,
  SketchdError,
  type Store,
  UNKNOWN_EPOCH,
} from "@sketchd/core";
import { encodeLarge, pb } from "@sketchd/proto";

const SPANS = "span/";
const PAST_SPANS = "span0";
/** LevelDB holds a write in memory several times over, so a large append is written in parts. */
const WRITE_BYTES_MAX = 4 * 1024 * 1024;
const DELETES_PER_WRITE = 10_000;

type Values = readonly Uint8Array[];

/** The offsets [start, end) that a partition holds. */
interface Span {
  readonly start: number;
  readonly end: number;
}

/** The log of a standalone process. It must be the store's only user. */
export async function openLocalLog(store: Store): Promise<Log> {
  const partitions = new Map<number, Partition>();
  for await (const page of store.range(SPANS, PAST_SPANS)) {
    for (const [key, value] of page) {
      const id = Number(key.slice(SPANS.length));
      partitions.set(id, new Partition(store, id, pb.LocalSpan.decode(value)));
    }
  }

  function partition(id: number): Partition {
    const found = partitions.get(id) ?? new Partition(store, id, { start: 0, end: 0 });
    partitions.set(id, found);
    return found;
  }

  return {
    id: "",
    append: (id, values) => partition(id).append(values),
    read: (from, signal) => partition(from.partition).read(from.offset, signal),
    // A local log shares its disk with the table, so missing records mean damage, and `read` fails on them.
    findDiscontinuity: () => Promise.resolve(undefined),
    ends: (ids) => Promise.resolve(ids.map((id) => partition(id).end)),
    release: ({ partition: id, offset }) => partition(id).release(offset),
  };
}

class Partition {
  readonly #store: Store;
  readonly #id: number;
  readonly #writes = new Mutex();
  /** Group commit: concurrent appends share one synced write. */
  readonly #appends = new Batcher(
    (values: Values) => this.#writes.runExclusive(() => this.#writeRecords(values)),
    {
      sizeMax: WRITE_BYTES_MAX,
      sizeOf: ({ length }) => length,
    },
  );
  readonly #events = new EventEmitter().setMaxListeners(0);
  /** Updated only after the write is synced, so that no reader sees a record that a crash could undo. */
  #span: Span;

  constructor(store: Store, id: number, span: Span) {
    this.#store = store;
    this.#id = id;
    this.#span = span;
  }

  get end(): number {
    return this.#span.end;
  }

  async append(values: Values): Promise<number> {
    const ends = await Promise.all(values.map((value) => this.#appends.add(value)));
    return ends.at(-1) ?? this.end;
  }

  async *read(from: number, signal: AbortSignal): AsyncIterable<LogSlice> {
    let position = from;
    while (!signal.aborted) {
      const slice = position === this.end ? await this.#nextWritten(signal) : await this.#slice(position);
      if (!slice) continue;
      position = slice.next.offset;
      yield slice;
    }
  }

  async release(offset: number): Promise<void> {
    const target = Math.min(offset, this.end);
    while (this.#span.start < target) {
      await this.#writes.runExclusive(() => {
        const { start, end } = this.#span;
        const count = Math.max(0, Math.min(target - start, DELETES_PER_WRITE));
        const deletes = Array.from({ length: count }, (_, at): Change => [this.#key(start + at), undefined]);
        return this.#write(deletes, { start: start + count, end });
      });
    }
  }

  /** Resolves with the offset after each record. */
  async #writeRecords(values: Values): Promise<number[]> {
    const { start, end } = this.#span;
    const appendTime = Date.now();
    const rows = values.map((value) => encodeLarge(pb.LocalRecord, { appendTime, value }, value.length));
    const changes = rows.map((row, at): Change => [this.#key(end + at), row]);
    await this.#write(changes, { start, end: end + rows.length });
    const records = rows.map((row, at) => recordOf(end + at, row));
    this.#events.emit("append", { records, next: positionAt(this.#id, this.end) });
    return records.map(({ offset }) => offset + 1);
  }

  async #write(changes: readonly Change[], span: Span): Promise<void> {
    await this.#store.write([...changes, [`${SPANS}${this.#id}`, pb.LocalSpan.encode(span).finish()]]);
    this.#span = span;
  }

  /** Gives a caught-up reader the next write from memory. Undefined if `signal` aborts. */
  #nextWritten(signal: AbortSignal): Promise<LogSlice | undefined> {
    return once(this.#events, "append", { signal }).then(
      ([slice]) => slice as LogSlice,
      () => undefined,
    );
  }

  /** Reads one page only: an iterator left open while the reader works would keep released records on disk. */
  async #slice(from: number): Promise<LogSlice> {
    if (from < this.#span.start || from > this.end) throw this.#missingRecord(from);
    for await (const page of this.#store.range(this.#key(from), this.#key(this.end))) {
      const records = page.map(([key, bytes], at) => {
        if (key !== this.#key(from + at)) throw this.#missingRecord(from + at);
        return recordOf(from + at, bytes);
      });
      return { records, next: positionAt(this.#id, from + records.length) };
    }
    throw this.#missingRecord(from);
  }

  #key(offset: number): string {
    return `record/${this.#id}/${offset.toString(16).padStart(14, "0")}`;
  }

  #missingRecord(offset: number): SketchdError {
    const { start, end } = this.#span;
    const log = `partition ${this.#id} of the local log (offsets ${start} to ${end})`;
    return new SketchdError("unreadable", `${log} has no record at offset ${offset}`);
  }
}

function recordOf(offset: number, row: Uint8Array): LogRecord {
  const { appendTime, value } = pb.LocalRecord.decode(row);
  return { offset, epoch: UNKNOWN_EPOCH, appendTime, value };
}
