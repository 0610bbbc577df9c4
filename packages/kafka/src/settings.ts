import type { SecuritySettings } from "./client/security.ts";

/** Where an installation's topics are: this region's, or a peer's. */
export interface ClusterLocation extends SecuritySettings {
  brokers: string[];
  prefix: string;
}

export interface KafkaSettings extends ClusterLocation {
  shards: number;
  /** With a rack, readers fetch from the replica that the leader finds nearest. */
  rack?: string | undefined;
  /** How many mergers besides its owner keep each shard warm. By default 0. */
  standbys?: number;
  /** The peers' clusters, by region. */
  peers?: ReadonlyMap<string, ClusterLocation>;
  /** The replication factor of new topics. By default 3, or the number of brokers if that is less. */
  replicationFactor?: number | undefined;
  /** By default true. */
  createTopics?: boolean;
}
