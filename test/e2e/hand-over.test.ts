// Real processes that merge and serve queries, on real Kafka.
import { apiAt, describeWith, processesPerTest, sharedKafka, uniqueName, until } from "../support/index.ts";

describeWith(["kafka"], "replacing a merger", () => {
  const start = processesPerTest();

  test("fails no write, read or probe of the process that stays, even without standbys", async () => {
    const config = {
      kafka: { ...sharedKafka(), prefix: uniqueName("hand-over"), shards: 4 },
      sources: { clicks: {} },
      sketches: { visitors: { source: "clicks", type: "hll", key: "user" } },
    };
    const staying = await start("serve", { config });
    const api = apiAt(staying.url);
    const owners = async () => new Set((await api.status()).shards.map(({ owner }) => owner));
    const failures = [];
    let [sent, isDone] = [0, false];
    const repeat = async (call) => {
      while (!isDone) await call().catch((error) => failures.push(error.message));
    };
    const clients = Promise.all([
      repeat(async () => {
        await api.post("clicks", [{ user: `user ${sent++ % 50}` }]);
        await api.count("visitors");
      }),
      repeat(async () => {
        const response = await fetch(`${staying.url}/readyz`);
        const body = await response.text();
        if (!response.ok) throw new Error(body);
      }),
    ]);

    const leaving = await start("merger", { config });
    expect(await owners()).toEqual(new Set([staying.url, leaving.url]));
    expect(await leaving.stop()).toBe(0);
    await until(() => sent > 50, "every user");
    isDone = true;
    await clients;

    expect(failures).toEqual([]);
    expect((await api.count("visitors")).count).toBe(50);
    // Two shards moved each way, and each was warm before it did.
    for (const { logs } of [staying, leaving])
      expect(logs.filter(({ msg, fromStandby }) => msg === "serving the shard" && fromStandby)).toHaveLength(
        2,
      );
    expect(await staying.stop()).toBe(0);
  });
});
