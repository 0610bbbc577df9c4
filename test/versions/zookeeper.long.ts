// One cluster stands for the Kafkas that differ from the shared broker: it is old, has ZooKeeper, and has a policy.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { ConfigResourceTypes, ConfigSource } from "kafkajs";
import { connect } from "../kafka/fixtures.ts";
import {
  apiAt,
  configFile,
  connectTopics,
  describeWith,
  runSketchd,
  startKafka,
  uniqueName,
  until,
  withScope,
} from "../support/index.ts";
import { brokerClasspath } from "../support/kafka/jars.ts";
import { RELEASES } from "./releases.ts";

const MiB = 2 ** 20;
const ANY_TIMESTAMP = { "message.timestamp.difference.max.ms": String(2n ** 63n - 1n) };

describeWith(["kafka", "java"], "Kafka 3.5 with ZooKeeper, two brokers and a topic policy", () => {
  let cluster: Awaited<ReturnType<typeof startKafka>>;
  let topics: Awaited<ReturnType<typeof connectTopics>>;
  beforeAll(async () => {
    const settings = { "message.max.bytes": 10 * MiB };
    cluster = await startKafka({ ...RELEASES["3.5"], brokers: 2, topicPolicy: true, settings });
    topics = await connectTopics(cluster.brokers);
    await until(async () => (await topics.admin.describeCluster()).brokers.length === 2, "both brokers");
  });
  afterAll(async () => {
    await topics?.close();
    await cluster?.stop();
  });

  const resource = (name: string) => ({ type: ConfigResourceTypes.TOPIC, name });

  /** The settings that the topic was given, without the broker's defaults. */
  async function settingsOf(topic: string) {
    const describe = () => topics.admin.describeConfigs({ resources: [resource(topic)] });
    const [{ configEntries }] = (await until(describe, `topic ${topic}`)).resources;
    const own = configEntries.filter(({ configSource }) => configSource === ConfigSource.TOPIC_CONFIG);
    return Object.fromEntries(own.map(({ configName, configValue }) => [configName, configValue]));
  }

  /** Sets up the internal topics and a dead-letter topic, and returns what was logged. */
  async function setUp(settings: object, deadLetter?: string) {
    const kafka = await connect({ brokers: cluster.brokers, ...settings });
    if (deadLetter) await kafka.deadLetters("clicks", deadLetter).finally(kafka.close);
    await kafka.close();
    return kafka.lines;
  }

  test("topics are created through either broker, though only one is the controller", async () => {
    for (const broker of cluster.brokers) {
      const dead = uniqueName("dead");
      expect((await setUp({ brokers: [broker] }, dead)).warn).toEqual([]);
      expect(await settingsOf(dead)).toMatchObject({ "max.message.bytes": `${65 * MiB}`, ...ANY_TIMESTAMP });
    }
  });

  test("settings that a policy locks are left to the broker, whatever its message says", async () => {
    const prefix = uniqueName("locked");
    const { warn } = await setUp({ prefix });
    expect(await settingsOf(`${prefix}-state`)).toEqual({
      "cleanup.policy": "compact",
      "max.message.bytes": `${MiB}`,
    });
    expect(warn).toContainEqual(
      expect.stringMatching(`${prefix}-state: min.insync.replicas is the broker's default instead of 1; `),
    );
  });

  test("a policy may insist on one setting and refuse others", async () => {
    const dead = uniqueName("durable-capped-expiring");
    const { warn } = await setUp({}, dead);
    expect(await settingsOf(dead)).toMatchObject({ "min.insync.replicas": "1", ...ANY_TIMESTAMP });
    expect(warn).toEqual([
      `Kafka refuses settings of topic ${dead}: max.message.bytes is 8388608 instead of 68157440; ` +
        "retention.ms is the broker's default instead of -1",
    ]);
  });

  test("a policy against a required setting fails the start, with its own words", async () => {
    await expect(setUp({ prefix: uniqueName("expiring") })).rejects.toMatchObject({
      code: "bad_config",
      message: expect.stringMatching(/: Retention must be finite\. The topic needs .*retention\.ms=-1/),
    });
  });

  test("dedupe and dead letters work under a cap of 8 MiB, and a larger event waits with the reason", () =>
    withScope(async (scope) => {
      const [topic, prefix] = [await topics.create(1, 2), uniqueName("capped")];
      const [routed, output, deadLetter] = ["dedupe-clicks-routed", "out", "dead"].map(
        (name) => `${prefix}-${name}`,
      );
      const config = {
        kafka: { brokers: cluster.brokers, prefix, shards: 1 },
        sources: { clicks: { topic, deadLetter } },
        sketches: { ids: { source: "clicks", type: "hll", key: "id" } },
        dedupe: { clicks: { source: "clicks", key: "id", within: "1h", order: false, output } },
      };
      const send = (id: string, bytes = 0) =>
        topics.send(topic, [{ value: JSON.stringify({ id, text: "x".repeat(bytes) }) }]);
      await topics.send(topic, [{ value: "{" }]);
      for (const bytes of [7 * MiB, 0]) await send("a", bytes);

      const server = await scope.start("serve", { config });
      const logged = (text: string) => until(() => JSON.stringify(server.logs).includes(text), text);
      const counted = async (outcome: string, count: number) => {
        const name = `sketchd_dedupe_events_total{dedupe="clicks",outcome="${outcome}"}`;
        await until(async () => (await apiAt(server.url).metric(name)) === count, `${count} ${outcome}`);
      };
      await Promise.all([counted("forwarded", 1), counted("duplicate", 1), counted("idless", 1)]);
      await until(async () => (await topics.admin.fetchTopicOffsets(deadLetter))[0].high === "1", "a letter");
      for (const name of [routed, output, deadLetter])
        await logged(`Topic ${name} has max.message.bytes=8388608, so `);

      await send("b", 9 * MiB);
      await logged(`Topic ${routed} takes at most 8388608 bytes in a batch`);
      const raised = { ...(await settingsOf(routed)), "max.message.bytes": `${10 * MiB}` };
      const configEntries = Object.entries(raised).map(([name, value]) => ({ name, value }));
      await topics.admin.alterConfigs({ resources: [{ ...resource(routed), configEntries }] });
      await logged(`Topic ${output} takes at most 8388608 bytes in a batch`);
    }));

  test("this version's kafka-topics.sh runs what --plan prints for an output", async () => {
    const deadLetter = uniqueName("planned");
    const config = {
      kafka: { brokers: cluster.brokers, replicationFactor: 2, shards: 1 },
      sources: { clicks: { topic: "clicks", deadLetter } },
      sketches: { ids: { source: "clicks", type: "hll", key: "id" } },
    };
    const { stdout } = await runSketchd(["check", "--plan", "--config", configFile(config)]);
    const command = stdout.split("\n").find((line) => line.includes(`--if-not-exists --topic ${deadLetter}`));
    const tool = `java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp "$0" kafka.admin.TopicCommand`;
    const script = `alias kafka-topics.sh='${tool}'\n${command}`;
    await promisify(execFile)("sh", ["-ec", script, brokerClasspath(RELEASES["3.5"].version)]);
    expect(await settingsOf(deadLetter)).toMatchObject({ "retention.ms": "-1", ...ANY_TIMESTAMP });
  });
});
