import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import kafkajs from "kafkajs";
import { describeWith, freePort, sharedKafka, startKafka, startRedis, uniqueName, until } from "./index.ts";

async function withAdmin(brokers, use) {
  const admin = new kafkajs.Kafka({
    brokers,
    logLevel: kafkajs.logLevel.NOTHING,
    retry: { retries: 0 },
  }).admin();
  try {
    await admin.connect();
    return await use(admin);
  } finally {
    await admin.disconnect();
  }
}

async function isListening(port) {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

test("a wait that times out names what it waited for, and the last error", async () => {
  const cause = new Error("refused");
  await expect(until(() => Promise.reject(cause), "the moon", 1)).rejects.toMatchObject({
    message: "Waited 1 ms for: the moon",
    cause,
  });
});

describeWith(["redis-server"], "a test's server", () => {
  test("answers until it is stopped", async () => {
    const redis = await startRedis();
    expect(await redis.client.ping()).toBe("PONG");
    await redis.stop();
    expect(await isListening(redis.port)).toBe(false);
  });

  test("goes when the process that started it is killed", async () => {
    const script = `
      const { startRedis } = await import(${JSON.stringify(new URL("redis.ts", import.meta.url))});
      process.stdout.write(String((await startRedis()).port));`;
    const starter = spawn(process.execPath, ["--import", "tsx", "--input-type=module", "--eval", script]);
    const port = Number(await once(starter.stdout, "data"));
    expect(await isListening(port)).toBe(true);
    starter.kill("SIGKILL");
    await until(async () => !(await isListening(port)), "the server to go");
  });
});

describeWith(["kafka", "kcat"], "the shared broker", () => {
  test("creates no topic that a client merely asks for", async () => {
    const { brokers } = sharedKafka();
    const topic = uniqueName("unasked");
    const asked = spawnSync("kcat", [
      "-L",
      "-b",
      brokers.join(),
      "-t",
      topic,
      "-X",
      "allow.auto.create.topics=true",
    ]);
    expect(`${asked.stdout}`).toContain("Unknown topic");
    expect(await withAdmin(brokers, (admin) => admin.listTopics())).not.toContain(topic);
  });
});

describeWith(["java"], "a cluster of three behind proxies", () => {
  test("loses a killed node from the in-sync replicas, and takes it back", async () => {
    const ports = [await freePort(), await freePort(), await freePort()];
    const advertisedPorts = [await freePort(), await freePort(), await freePort()];
    const proxies = ports.map((port, at) =>
      createServer((client) => pipeline(client, connect(port, "127.0.0.1"), client, () => {})).listen(
        advertisedPorts[at],
        "127.0.0.1",
      ),
    );
    const cluster = await startKafka({ brokers: 3, ports, advertisedPorts });
    const ask = (question) => withAdmin(cluster.brokers.slice(1), question);
    const inSync = (ids) =>
      until(async () => {
        const { topics } = await ask((admin) => admin.fetchTopicMetadata({ topics: ["kept"] }));
        return topics[0].partitions[0].isr.toSorted().join() === ids;
      }, `in-sync replicas ${ids}`);

    try {
      const described = () => ask((admin) => admin.describeCluster());
      await until(async () => (await described()).brokers.length === 3, "three brokers");
      const { brokers } = await described();
      expect(new Set(brokers.map(({ port }) => port))).toEqual(new Set(advertisedPorts));

      await ask((admin) => admin.createTopics({ topics: [{ topic: "kept" }], waitForLeaders: false }));
      await inSync("1,2,3");
      await cluster.nodes[0].kill();
      await inSync("2,3");
      await cluster.nodes[0].restart();
      await inSync("1,2,3");
    } finally {
      await cluster.stop();
      for (const proxy of proxies) proxy.close();
    }
  }, 240_000);
});
