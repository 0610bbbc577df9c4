import { aborted } from "@sketchd/async";
import {
  type Lease,
  type Ownership,
  positionAt,
  type RecordBatch,
  recordsOf,
  type Source,
  type SourceLease,
} from "@sketchd/core";
import { connectKafka, type KafkaSettings } from "@sketchd/kafka";
import { sharedKafka, uniqueName } from "../support/index.ts";

/** Returns a function that registers clean-up steps. They run after each test, in reverse order. */
export function cleanUps() {
  const steps: (() => unknown)[] = [];
  afterEach(async () => {
    for (const step of steps.splice(0).reverse()) await step();
  });
  return (step: () => unknown) => void steps.push(step);
}

/** One process's ports, with what they logged. */
export async function connect(settings: Partial<KafkaSettings> = {}) {
  const lines = { info: [] as string[], warn: [] as string[] };
  const log = {
    debug() {},
    info: (_: object, line: string) => lines.info.push(line),
    warn: (_: object, line: string) => lines.warn.push(line),
    error: (_: object, line: string) => lines.warn.push(line),
  };
  const all = { ...sharedKafka(), prefix: uniqueName("kafka"), shards: 1, ...settings };
  return { ...(await connectKafka(all, log)), lines, prefix: all.prefix };
}

/** Reads partition 0 from `from` until the position is `end`. */
export async function readUpTo(source: Source, from: number, end: number) {
  const batches: RecordBatch[] = [];
  for await (const fetched of source.read(
    source.topics as string,
    positionAt(0, from),
    new AbortController().signal,
  )) {
    for (const batch of fetched) batches.push(batch);
    if (batches.at(-1)?.next === end) break;
  }
  const records = batches.flatMap(recordsOf).filter(({ offset }) => offset >= from || from > end);
  return { batches, values: records.map(({ value }) => value && Buffer.from(value).toString()) };
}

/** Runs a member whose work waits for its lease to end, and then for `drain`. */
export function member<Held extends Lease = SourceLease>(
  ownership: Ownership<Held>,
  drain: (lease: Held) => Promise<unknown> = async () => {},
) {
  const leases: Held[] = [];
  const stopping = new AbortController();
  const running = ownership.run(async (lease) => {
    leases.push(lease);
    await aborted(lease.signal);
    await drain(lease);
  }, stopping.signal);
  running.catch(() => {});
  return {
    /** Every lease that the member was ever given. */
    leases,
    running,
    working: () =>
      leases
        .filter(({ signal }) => !signal.aborted)
        .map(({ partition }) => partition)
        .sort(),
    stop: () => (stopping.abort(), running),
  };
}
