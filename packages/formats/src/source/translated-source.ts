import {
  type Position,
  type ReadOptions,
  type RecordBatch,
  recordsOf,
  type Source,
  type StoredRecord,
} from "@sketchd/core";
import { type ToJson, translatedSlices } from "./slices.ts";

interface Translator {
  readonly toJson: ToJson;
  /** Set if `toJson` isn't ready yet. Resolves when it is, or when `signal` aborts. */
  readonly wait?: (partition: number, signal: AbortSignal) => Promise<void>;
}

/** Returns the translator for one batch's records. */
export type Prepare = (records: readonly StoredRecord[]) => Translator;

/** Wraps a source so that its batches carry their values as JSON. */
export function translatedSource(source: Source, prepare: Prepare): Source {
  /**
   * The caller iterates over a step's batches synchronously, so a batch that must wait for a schema ends its step
   * and begins the next. `source` counts a batch as read once it has yielded it, so the slices that the caller
   * leaves are held here, and offered again in the next step.
   */
  async function* read(
    topic: string,
    from: Position,
    signal: AbortSignal,
    options?: ReadOptions,
  ): AsyncGenerator<Iterable<RecordBatch>> {
    let nextOffset = from.offset;
    let held: { slices: Iterator<RecordBatch, void>; next: number; wait: Translator["wait"] } | undefined;

    const hold = (batch: RecordBatch): NonNullable<typeof held> => {
      const records = recordsOf(batch);
      const { toJson, wait } = prepare(records.filter(({ offset }) => offset >= nextOffset));
      return { slices: translatedSlices(batch, records, nextOffset, toJson), next: batch.next, wait };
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
        nextOffset = slice.next;
        if (slice.next === held.next) held = undefined;
        yield slice;
      }
    }

    for await (const fetched of source.read(topic, from, signal, options)) {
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

  return {
    read,
    run: (work, signal) => source.run(work, signal),
    committed: () => source.committed(),
    bounds: () => source.bounds(),
    topics: source.topics,
    existingTopics: () => source.existingTopics(),
    beginning: (partition) => source.beginning(partition),
    end: (partition) => source.end(partition),
    findDiscontinuity: (topic, position) => source.findDiscontinuity(topic, position),
  };
}
