// Opens the ports of a standalone process, which are all in its data directory.
import { CatalogState, type Logger } from "@sketchd/core";
import type { Config } from "@sketchd/runtime";
import { type Disk, localTables, openDisk, openLocalLog, soleOwnership } from "@sketchd/store";
import type { Backend } from "./backend.ts";
import type { Lifetime } from "./lifetime.ts";

export async function openStandalone(
  config: Config,
  dataDir: string,
  log: Logger,
  lifetime: Lifetime,
): Promise<Backend> {
  const disk = await useDisk(openDisk(dataDir, log), lifetime);
  for (const { name, topic } of config.sources) {
    if (topic) log.warn({ source: name, topic }, "with no kafka section, this source takes only HTTP posts");
  }
  const catalog = await openLocalLog(disk.store("catalog"));
  const stored = new CatalogState(catalog);
  await stored.catchUp(lifetime.signal);
  const layout = { ...config.layout, shards: stored.shards ?? config.layout.shards };
  return {
    layout,
    dataDir,
    deltas: await openLocalLog(disk.store("deltas")),
    catalog,
    destination: "",
    watchTopics: () => Promise.resolve(),
    topics: new Map(),
    owners: undefined,
    peers: new Map(),
    dedupeGroups: new Map(),
    stalls: () => Promise.resolve([]),
    dedupe: () => Promise.reject(new Error("the configuration allows dedupe only on Kafka")),
    deadLetters: () => Promise.resolve(undefined),
    outputs: () => Promise.resolve(new Map()),
    ownership: () => ({
      ...soleOwnership(layout.shards),
      isSettled: () => true,
      handOver: () => Promise.resolve(),
    }),
    tables: () => Promise.resolve(localTables((shard) => disk.store(`table/${shard}`))),
  };
}

export async function useDisk(opening: Promise<Disk>, lifetime: Lifetime): Promise<Disk> {
  const disk = await opening;
  lifetime.defer(() => disk.close());
  // Exit when the disk fails. Otherwise this merger would keep shards that it can't serve from mergers that can.
  disk.failed.addEventListener("abort", () => lifetime.fail(disk.failed.reason));
  return disk;
}
