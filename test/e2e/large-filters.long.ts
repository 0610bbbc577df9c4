// Bloom filters of many windows, or of many keys, under a cap on memory.
import { apiAt, describeWith, peakMib, processesPerTest, sharedKafka, uniqueName } from "../support/index.ts";
import { assertHasDay, idsOfDay } from "../bench/filters/ids.ts";

const MEMORY_MIB = 512;
const MINUTE = 60_000;

const start = processesPerTest();
const serve = (seen, more = {}) =>
  start("serve", {
    config: {
      ...more,
      sources: { clicks: { time: "ts" } },
      sketches: { seen: { source: "clicks", type: "bloom", key: "id", ...seen } },
    },
    args: ["--memory", `${MEMORY_MIB}MB`],
  });

test("a filter with no retain takes 60M keys within the budget", async () => {
  const server = await serve({});
  const api = apiAt(server.url);
  for (const chunk of idsOfDay(0, 60e6)) await api.post("clicks", chunk);
  await assertHasDay(server.url, 0, 60e6, 20_000);
  const absent = await api.contains(
    "seen",
    Array.from({ length: 20_000 }, (_, index) => `absent ${index}`),
  );
  expect(absent.errorRate).toBeLessThan(0.001);
  expect(absent.present.filter(Boolean).length).toBeLessThan(20);
  expect(peakMib(server.pid)).toBeLessThan(1.2 * MEMORY_MIB);
}, 300_000);

describeWith(["kafka"], "on Kafka", () => {
  test("a lookup of 100,000 keys in a week of minutes is answered, and the merger keeps its shards", async () => {
    const kafka = { ...sharedKafka(), prefix: uniqueName("sketchd") };
    const server = await serve({ window: "1m", retain: "7d" }, { kafka });
    const [api, now] = [apiAt(server.url), Date.now()];
    const events = Array.from({ length: 400_000 }, (_, id) => ({
      id,
      ts: now - Math.floor(id / 40) * MINUTE,
    }));
    for (let at = 0; at < events.length; at += 40_000)
      await api.post("clicks", events.slice(at, at + 40_000));

    const keys = Array.from({ length: 100_000 }, (_, index) => 8 * index);
    const { present } = await api.contains("seen", keys);
    expect(present).toEqual(keys.map((id) => id < events.length));
    expect(server.logs.filter(({ level, msg }) => level > 30 || msg === "released the shard")).toEqual([]);
    expect(peakMib(server.pid)).toBeLessThan(1.2 * MEMORY_MIB);
  });
});
