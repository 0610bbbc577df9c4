import {
  type Beginning,
  type Discontinuity,
  type PartitionBounds,
  type Position,
  type ReadOptions,
  type RecordBatch,
  recordsOf,
  type Source,
  type SourceLease,
  type StoredRecord,
} from "@sketchd/core";
import { type ToJson, translatedSlices } from "./slices.ts";

export interface Preparation {
  readonly toJson: ToJson;
  /** Set if `toJson` isn't ready yet. Resolves when it is, or when `signal` aborts. */
  readonly wait?: (partition: number, signal: AbortSignal) => Promise<void>;
}

export type Prepare = (records: readonly StoredRecord[]) => Preparation;

/** A source whose batches carry their values as JSON. */
export class TranslatedSource implements Source {
  readonly #source: Source;
  readonly #prepare: Prepare;

  constructor(source: Source, prepare: Prepare) {
    this.#source = source;
    this.#prepare = prepare;
  }

  run(work: (lease: SourceLease) => Promise<void>, signal: AbortSignal): Promise<void> {
    return this.#source.run(work, signal);
  }

  committed(): Promise<ReadonlyMap<number, string>> {
    return this.#source.committed();
  }

  bounds(): Promise<PartitionBounds[]> {
    return this.#source.bounds();
  }

  beginning(partition: number): Promise<Beginning> {
    return this.#source.beginning(partition);
  }

  findDiscontinuity(position: Position): Promise<Discontinuity | undefined> {
    return this.#source.findDiscontinuity(position);
  }

  /**
   * A fetch's batches are taken with no await, so one that needs a schema ends its step early, and begins the next.
   * The source takes a batch that it has given out for read: whatever the caller leaves of it is offered again.
   */
  async *read(
    from: Position,
    signal: AbortSignal,
    options?: ReadOptions,
  ): AsyncGenerator<Iterable<RecordBatch>> {
    let position = from.offset;
    let held: { slices: Iterator<RecordBatch, void>; next: number; wait: Preparation["wait"] } | undefined;

    const hold = (batch: RecordBatch): NonNullable<typeof held> => {
      const records = recordsOf(batch);
      const { toJson, wait } = this.#prepare(records.filter(({ offset }) => offset >= position));
      return { slices: translatedSlices(batch, records, position, toJson), next: batch.next, wait };
    };
    function* step(batches: Iterator<RecordBatch, unknown>): Generator<RecordBatch> {
      for (;;) {
        if (!held) {
          const { done, value } = batches.next();
          if (done) return;
          held = hold(value);
        }
        if (held.wait) return;
        const slice = held.slices.next().value!;
        position = slice.next;
        if (slice.next === held.next) held = undefined;
        yield slice;
      }
    }

    for await (const fetched of this.#source.read(from, signal, options)) {
      const batches = fetched[Symbol.iterator]();
      do {
        if (held?.wait) {
          await held.wait(from.partition, signal);
          held.wait = undefined;
        }
        if (signal.aborted) return;
        yield step(batches);
      } while (held);
    }
  }
}
