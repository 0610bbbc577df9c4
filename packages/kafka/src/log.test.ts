import { positionAt } from "@sketchd/core";
import { describeWith } from "@sketchd/test/support";
import { Client } from "./client/client.ts";
import { offsetAt, START } from "./client/offsets.ts";
import { KafkaLog } from "./log.ts";
import { clusterWithTopic } from "./testing/cluster.ts";

describeWith(["kafka"], "releasing a log", () => {
  let on: Awaited<ReturnType<typeof clusterWithTopic>>;
  beforeEach(async () => {
    on = await clusterWithTopic();
    await keeping(0).append(0, [Buffer.from("a"), Buffer.from("b"), Buffer.from("c")]);
  });
  afterEach(() => on.cluster.close());

  const keeping = (keepMs: number) => new KafkaLog(on.cluster, on.topic, { keepMs });
  const start = () => offsetAt(new Client(on.cluster, on.topic), 0, START);

  test("keeps records that are young, though checkpointed", async () => {
    await keeping(3_600_000).release(positionAt(0, 3));
    await keeping(Infinity).release(positionAt(0, 3));
    expect([await start(), on.warnings]).toEqual([0, []]);
  });

  test("trims old records up to the checkpoint, once in a while, and then refuses to read them", async () => {
    const log = keeping(-3_600_000);
    await log.release(positionAt(0, 2));
    await log.release(positionAt(0, 3));
    expect(await start()).toBe(2);
    await expect(log.read(positionAt(0, 1), new AbortController().signal).next()).rejects.toMatchObject({
      code: "unreadable",
      message: expect.stringContaining("before offset 2"),
    });
  });
});
