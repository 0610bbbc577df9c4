// If a probe failed because of a fault elsewhere, Kubernetes would restart every pod at once, or mark them all unready.
import { describeWith, processesPerTest, startKafka, until } from "../support/index.ts";

const PINO_WARN = 40;

describeWith(["java"], "probes", () => {
  const start = processesPerTest();
  let kafka;
  beforeAll(async () => void (kafka = await startKafka()));
  afterAll(() => kafka?.stop());

  test("a query process is ready while its shards are down, and processes are live while Kafka is down", async () => {
    const config = {
      kafka: { brokers: kafka.brokers, shards: 2 },
      sources: { clicks: {} },
      sketches: { visitors: { source: "clicks", type: "hll", key: "user" } },
    };
    const statusOf = async ({ url }, path: string) => (await fetch(url + path)).status;
    const count = "/v1/sketches/visitors/count";

    const query = await start("query", { config, ready: false });
    expect(await statusOf(query, count)).toBe(503);
    expect(await statusOf(query, "/readyz")).toBe(200);

    const others = await Promise.all(["merger", "worker"].map((role) => start(role, { config })));
    await until(async () => (await statusOf(query, count)) === 200, "an answer");
    for (const { logs } of [query, ...others]) logs.length = 0;
    await kafka.nodes[0].kill();
    const noticed = ({ logs }) => logs.some(({ level }) => level === PINO_WARN);
    await until(() => [query, ...others].every(noticed), "each to notice that Kafka is down");
    for (const each of [query, ...others]) expect(await statusOf(each, "/healthz")).toBe(200);
    expect(await statusOf(query, "/readyz")).toBe(200);
  });
});
