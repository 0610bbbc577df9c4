import type {
  BackupRecords,
  Catalog,
  ConsumerGroup,
  DedupeGroups,
  Layout,
  Logger,
  OutputDefinition,
  OutputTopic,
  Owners,
  ProcessStall,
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
  readonly outputs: readonly OutputDefinition[];
  /** The topics of the outputs that have one, by output name. */
  readonly outputTopics?: ReadonlyMap<string, OutputTopic>;
  readonly shards: Shards;
  /** Unset when nothing is stored, as in `sketchd scan`. */
  readonly catalog?: Pick<Catalog, "noteWritten" | "declared" | "addDeletion" | "deletionsAfter">;
  /** The sources' topics, by source name. Empty when standalone. */
  readonly topics: ReadonlyMap<string, Pick<Source, "bounds" | "ends" | "committed">>;
  /** The replicators' consumer groups, by peer name. */
  readonly replicators: ReadonlyMap<string, Pick<ConsumerGroup, "committed">>;
  /** The dedupe stages' consumer groups, by stage name. */
  readonly dedupes: ReadonlyMap<string, DedupeGroups>;
  /** What keeps each process from making progress. */
  readonly stalls?: () => Promise<ProcessStall[]>;
  /** Reads the whole installation. */
  readonly backup: (signal: AbortSignal) => BackupRecords;
  readonly owners: Owners | undefined;
  readonly version: string;
  readonly registry: Registry;
  readonly log: Logger;
}

/** The options that a question or a write needs. */
export type Cluster = Pick<QueryOptions, "layout" | "shards" | "catalog">;
