import type { Log } from "./log.ts";
import type { Ownership } from "./ownership.ts";
import type { Source } from "./source.ts";
import type { OpenTable, OutputTable } from "./table.ts";

/** What one dedupe stage runs on. */
export interface DedupePorts {
  /** Another if the stage's topics were made anew. */
  readonly id: string;
  /** The source's topic in each region, by the region's name. */
  readonly inputs: ReadonlyMap<string, Source>;
  /** Where copies meet: one partition a shard. A value may be as large as any event. */
  readonly parcels: Log;
  readonly shards: Ownership;
  readonly openTable: OpenTable<OutputTable>;
}
