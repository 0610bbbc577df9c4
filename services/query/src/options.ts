import type {
  Catalog,
  ConsumerGroup,
  DedupeGroups,
  Layout,
  Logger,
  Owners,
  Shards,
  Sketch,
  Source,
  SourceDefinition,
} from "@sketchd/core";
import type { Registry } from "prom-client";

export interface QueryOptions {
  readonly layout: Layout;
  readonly sources: readonly SourceDefinition[];
  readonly sketches: readonly Sketch[];
  readonly shards: Shards;
  /** Unset where nothing is kept, as in a scan. */
  readonly catalog?: Pick<Catalog, "noteWritten" | "declared">;
  /** By source name; empty when standalone. */
  readonly topics: ReadonlyMap<string, Pick<Source, "bounds" | "committed">>;
  /** By the peer's name. */
  readonly replicators: ReadonlyMap<string, Pick<ConsumerGroup, "committed">>;
  /** By the stage's name. */
  readonly dedupes: ReadonlyMap<string, DedupeGroups>;
  readonly owners: Owners | undefined;
  readonly version: string;
  readonly registry: Registry;
  readonly log: Logger;
}

/** All that a question or a write needs. */
export type Cluster = Pick<QueryOptions, "layout" | "shards" | "catalog">;

export function everyShard({ shards }: Layout): number[] {
  return Array.from({ length: shards }, (_, shard) => shard);
}
