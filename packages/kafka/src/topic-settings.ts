// A topic's settings as the cluster has them, and the size limit that follows from them.
import type { Client } from "./client/client.ts";
import type { TopicConfig } from "./topics.ts";

const TOPIC_RESOURCE = 2;

export interface SizeLimit {
  /** The size of the largest record batch that the topic takes, with its header. */
  readonly bytes: number;
  /** The setting that imposes the limit. */
  readonly setting: string;
}

export async function settingsOf(client: Client): Promise<TopicConfig> {
  const { resources } = await client.send(client.cluster.metadataBroker, "DescribeConfigs", {
    resources: [{ type: TOPIC_RESOURCE, name: client.topic }],
  });
  return Object.fromEntries(resources[0].configEntries.map((entry) => [entry.configName, entry.configValue]));
}

/** A batch must fit in a segment too. */
export function sizeLimitOf(settings: TopicConfig): SizeLimit {
  const limitBy = (setting: string): SizeLimit => ({ setting, bytes: Number(settings[setting] ?? Infinity) });
  const [message, segment] = [limitBy("max.message.bytes"), limitBy("segment.bytes")];
  return segment.bytes < message.bytes ? segment : message;
}

/** Says that a batch of `bytes` is over the topic's limit, and how to raise that. */
export function describeOversize(topic: string, limit: SizeLimit, bytes: number): string {
  const problem = `Topic ${topic} takes at most ${limit.bytes} bytes in a batch, and ${bytes} are needed`;
  return `${problem}; raise the limit with ${alterCommand(topic, `${limit.setting}=${bytes}`)}`;
}

export function alterCommand(topic: string, settings: string): string {
  return `kafka-configs.sh --bootstrap-server BROKER --alter --topic ${topic} --add-config ${settings}`;
}
