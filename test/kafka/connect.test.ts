import { connectTopics, describeWith, freePort, sharedKafka, uniqueName, until } from "../support/index.ts";
import { cleanUps, connect } from "./fixtures.ts";

const refusal = (code: string, text: string) => ({ code, message: expect.stringContaining(text) });

describeWith(["kafka"], "connecting", () => {
  const atEnd = cleanUps();

  test("names the brokers that don't answer", async () => {
    const brokers = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
    await expect(connect({ brokers })).rejects.toMatchObject(
      refusal("unavailable", `${brokers[0]}: ECONNREFUSED; ${brokers[1]}: ECONNREFUSED`),
    );
  });

  test("needs only one of its brokers", async () => {
    const kafka = await connect({ brokers: [`127.0.0.1:${await freePort()}`, ...sharedKafka().brokers] });
    atEnd(kafka.close);
    expect(await kafka.deltas.ends([0])).toEqual([0]);
  });

  test.each([
    [{ brokers: ["localhost"] }, "host:port"],
    [{ brokers: [] }, "at least one"],
    [{ prefix: "no spaces" }, "kafka.prefix"],
    [{ replicationFactor: 9 }, "kafka.replicationFactor 9"],
  ])("refuses %j", async (settings, text) => {
    await expect(connect(settings)).rejects.toMatchObject(refusal("bad_config", text));
  });

  test("creates each topic once when processes race, and refuses another shard count", async () => {
    const prefix = uniqueName("race");
    const all = await Promise.all([1, 2, 3].map(() => connect({ prefix, shards: 2 })));
    atEnd(() => Promise.all(all.map((kafka) => kafka.close())));
    expect(all.flatMap(({ lines }) => lines.info).sort()).toEqual(
      ["catalog", "deltas", "state"].map((name) => `Created topic ${prefix}-${name}`),
    );
    await expect(connect({ prefix, shards: 3 })).rejects.toMatchObject(
      refusal("bad_config", "kafka.shards to 2"),
    );
  });

  test.each([
    ["deltas", "retention.ms=-1,message.timestamp.type=LogAppendTime"],
    ["state", "cleanup.policy=compact"],
    ["catalog", "retention.ms=-1,message.timestamp.type=LogAppendTime"],
  ])("refuses a %s topic with the broker's defaults, and names the fix", async (name, fix) => {
    const prefix = uniqueName("wrong");
    const topic = `${prefix}-${name}`;
    const { admin, close } = await connectTopics(sharedKafka().brokers);
    atEnd(close);
    await admin.createTopics({ topics: [{ topic, numPartitions: 1 }], waitForLeaders: false });
    await until(() => admin.fetchTopicOffsets(topic), "the topic");
    await expect(connect({ prefix })).rejects.toMatchObject(
      refusal("bad_config", `${topic} --add-config ${fix}`),
    );
  });

  test("refuses an internal topic that can't take a full batch, and names the fix", async () => {
    const prefix = uniqueName("small");
    const topic = `${prefix}-state`;
    const { admin, close } = await connectTopics(sharedKafka().brokers);
    atEnd(close);
    const configEntries = [
      { name: "cleanup.policy", value: "compact" },
      { name: "max.message.bytes", value: "500000" },
    ];
    await admin.createTopics({ topics: [{ topic, numPartitions: 1, configEntries }], waitForLeaders: false });
    await expect(connect({ prefix })).rejects.toMatchObject(
      refusal("bad_config", `${topic} --add-config max.message.bytes=960061`),
    );
  });
});
