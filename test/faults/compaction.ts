import { positionAt } from "@sketchd/core";
import { connectKafka } from "@sketchd/kafka";
import kafkajs from "kafkajs";
import { until } from "../support/index.ts";
import type { Cluster } from "./cluster.ts";
import { WAIT_TIMEOUT_MS } from "./fleet.ts";

const EAGER_CLEANING = {
  "segment.ms": "2000",
  "min.cleanable.dirty.ratio": "0.01",
  // Short enough that a long run also reads transactions whose markers have been removed.
  "delete.retention.ms": "60000",
};
const SILENT = { debug() {}, info() {}, warn() {}, error() {} };

/** Makes Kafka compact the state topic eagerly from now on. Resolves once compaction has removed some records. */
export async function compactState(cluster: Cluster): Promise<void> {
  const name = `${cluster.prefix}-state`;
  const kafka = await until(() => connectKafka(cluster.config.kafka, SILENT), "Kafka", WAIT_TIMEOUT_MS);
  try {
    const state = kafka.source("state", name);
    const written = async () => (await state.bounds()).partitions.find(({ end }) => end > 0);
    const { partition, end } = await until(written, "a checkpoint", WAIT_TIMEOUT_MS);

    async function countRecords(): Promise<number> {
      let records = 0;
      for await (const batches of state.read(
        name,
        positionAt(partition, 0),
        AbortSignal.timeout(WAIT_TIMEOUT_MS),
      )) {
        for (const { baseOffset, next, count } of batches) {
          if (baseOffset < end) records += count;
          if (next >= end) return records;
        }
      }
      throw new Error(`${name} can't be read up to offset ${end}`);
    }

    const before = await countRecords();
    await cluster.brokers.ask(`new settings for ${name}`, async (admin) => {
      const resource = { type: kafkajs.ConfigResourceTypes.TOPIC, name };
      const { resources } = await admin.describeConfigs({ resources: [resource], includeSynonyms: false });
      // This call resets every setting that it leaves out.
      const kept = resources[0].configEntries
        .filter(({ configSource }) => configSource === kafkajs.ConfigSource.TOPIC_CONFIG)
        .map(({ configName, configValue }) => [configName, configValue]);
      const settings = Object.entries<string>({ ...Object.fromEntries(kept), ...EAGER_CLEANING });
      const configEntries = settings.map(([name, value]) => ({ name, value }));
      return admin.alterConfigs({ validateOnly: false, resources: [{ ...resource, configEntries }] });
    });
    await until(async () => (await countRecords()) < before, `${name} to lose records`, WAIT_TIMEOUT_MS);
  } finally {
    await kafka.close();
  }
}
