import type { SecuritySettings } from "./client/security.ts";

/** Of an installation: this region's, or a peer's. */
export interface Location extends SecuritySettings {
  brokers: string[];
  prefix: string;
}

export interface KafkaSettings extends Location {
  shards: number;
  /** By region. */
  peers?: ReadonlyMap<string, Location>;
  /** Of the topics that this creates. By default 3, or the number of brokers if that is less. */
  replicationFactor?: number | undefined;
  /** By default true. */
  createTopics?: boolean;
}
