import { aborted } from "@sketchd/async";
import type { Lease, Log, OpenTable, Ownership } from "@sketchd/core";
import { connectKafka } from "@sketchd/kafka";
import { localTables, openDisk, openLocalLog, soleOwnership } from "@sketchd/store";
import { describeWith, sharedKafka, tempDir, uniqueName } from "../support/index.ts";

export const PARTITIONS = 3;

interface Ports {
  log: Log;
  ownership: Ownership;
  openTable: OpenTable;
  close(): Promise<void>;
}

/** Starts one process's ports: first on empty storage, and after a `close` on what the last ones stored. */
type Start = () => Promise<Ports>;

function local(): Start {
  const directory = tempDir();
  return async () => {
    const disk = await openDisk(directory);
    return {
      log: await openLocalLog(disk.store("deltas")),
      ownership: soleOwnership(PARTITIONS),
      openTable: localTables((shard) => disk.store(`table/${shard}`)),
      close: () => disk.close(),
    };
  };
}

function onKafka(): Start {
  const settings = { ...sharedKafka(), prefix: uniqueName("ports"), shards: PARTITIONS };
  const quiet = { debug() {}, info() {}, warn() {}, error() {} };
  return async () => {
    // A new mirror at each start, so that what survives has come from Kafka.
    const disk = await openDisk(tempDir());
    const kafka = await connectKafka(settings, quiet);
    return {
      log: kafka.deltas,
      ownership: kafka.shardOwnership("http://127.0.0.1:7480"),
      openTable: await kafka.tables((shard) => disk.store(`mirror/${shard}`)),
      async close() {
        await kafka.close();
        await disk.close();
      },
    };
  };
}

interface Subject {
  ports: Ports;
  restart(): Promise<void>;
}

/** Declares a suite once for each implementation. Every test gets ports on empty storage. */
export function describeEach(port: string, suite: (subject: Subject) => void): void {
  const on = (storage: () => Start) => () => {
    let start: Start;
    const subject = {
      async restart() {
        await subject.ports.close();
        subject.ports = await start();
      },
    } as Subject;
    beforeEach(async () => {
      start = storage();
      subject.ports = await start();
    });
    suite(subject);
    // After the suite's own hooks, which may still need the ports.
    afterEach(() => subject.ports.close());
  };
  describe(`${port} on LevelDB`, on(local));
  describeWith(["kafka"], `${port} on Kafka`, on(onKafka));
}

/** Runs `use` while every partition is held, with the leases in the partitions' order. */
export async function withLeases<Result>(ownership: Ownership, use: (leases: Lease[]) => Promise<Result>) {
  const stop = new AbortController();
  const leases: Lease[] = [];
  let gainedAll: () => void;
  const gained = new Promise<void>((resolve) => (gainedAll = resolve));
  const running = ownership.run(async (lease) => {
    if (leases.push(lease) === PARTITIONS) gainedAll();
    await aborted(lease.signal);
  }, stop.signal);
  try {
    await Promise.race([gained, running]);
    return await use(leases.toSorted((a, b) => a.partition - b.partition));
  } finally {
    stop.abort();
    await running;
  }
}
