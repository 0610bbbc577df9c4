import { describeWith, sharedKafka, uniqueName } from "../support/index.ts";
import { readOutputTopic } from "../support/output-topics.ts";
import { cleanUps, connect } from "./fixtures.ts";

describeWith(["kafka", "kcat"], "an output's topic", () => {
  const cleanUp = cleanUps();
  const { signal } = new AbortController();
  /** The lease of a paused process, which has not noticed that it is lost. */
  const lease = { held: () => true, confirm: async () => {} };

  async function open() {
    const [kafka, name] = [await connect({ shards: 2 }), uniqueName("rows")];
    cleanUp(() => kafka.close());
    return { name, topic: (await kafka.outputs([{ name: "daily", topic: name, step: "1d" }])).get("daily")! };
  }

  test("a new writer fences the former one", async () => {
    const { name, topic } = await open();
    const zombie = await topic.openWriter(lease, signal);
    await zombie.write([{ key: "a", value: "1" }]);
    await (await topic.openWriter(lease, signal)).write([{ key: "a", value: "3" }]);
    await expect(zombie.write([{ key: "a", value: "2" }])).rejects.toMatchObject({ code: "unavailable" });
    expect((await readOutputTopic(sharedKafka().brokers, name)).map(({ value }) => value)).toEqual([1, 3]);
  });

  test("reading back gives the records from a time on, with tombstones, and ends", async () => {
    const { topic } = await open();
    const since = async (time: number) => {
      const records = [];
      for await (const some of topic.readSince(time, signal)) records.push(...some);
      return records.sort((a, b) => a.key.localeCompare(b.key));
    };
    expect(await since(-Infinity)).toEqual([]);
    const records = [..."abcdé"].flatMap((key) => [key, undefined].map((value) => ({ key, value })));
    await (await topic.openWriter(lease, signal)).write(records);
    expect(await since(-Infinity)).toEqual(records);
    expect(await since(Date.now() + 60_000)).toEqual([]);
  });
});
