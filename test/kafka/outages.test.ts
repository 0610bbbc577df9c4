import { positionAt } from "@sketchd/core";
import { openDisk } from "@sketchd/store";
import { connectTopics, describeWith, freePort, startKafka, tempDir, until } from "../support/index.ts";
import { cleanUps, connect, member, readUpTo } from "./fixtures.ts";
import { startProxy } from "./proxy.ts";

describeWith(["kafka", "java"], "behind a faulty network", () => {
  const atEnd = cleanUps();
  let cluster: Awaited<ReturnType<typeof startKafka>>;
  let proxy: Awaited<ReturnType<typeof startProxy>>;
  let kafka: Awaited<ReturnType<typeof connect>>;

  beforeAll(async () => {
    const [port, advertised] = [await freePort(), await freePort()];
    proxy = await startProxy(advertised, port);
    const settings = { "auto.create.topics.enable": true };
    cluster = await startKafka({ ports: [port], advertisedPorts: [advertised], settings });
  });
  afterAll(() => Promise.all([cluster.stop(), proxy.stop()]));

  beforeEach(async () => {
    Object.assign(proxy, { silent: false, tamper: undefined });
    kafka = await connect({ brokers: cluster.brokers });
    atEnd(kafka.close);
  });

  const append = (value: string) => kafka.deltas.append(0, [Buffer.from(value)]);
  const deltasAsSource = () => kafka.source("deltas", `${kafka.prefix}-deltas`);
  const warned = (text: string) => kafka.lines.warn.filter((line) => line.includes(text));

  test("a damaged batch is reported and fetched again, and never passed on", async () => {
    for (const value of ["before", "fragile", "after"]) await append(value);
    let damaged = 0;
    proxy.tamper = (chunk) => {
      const at = chunk.indexOf("fragile");
      if (at >= 0 && ++damaged <= 3) chunk[at] ^= 1;
    };
    expect((await readUpTo(deltasAsSource(), 0, 3)).values).toEqual(["before", "fragile", "after"]);
    expect(damaged).toBe(4);
    expect(warned("unreadable batch")).toEqual([expect.stringContaining("offset 1, its checksum is wrong")]);
  });

  test("a checkpoint whose responses are cut off is stored once", async () => {
    const disk = await openDisk(tempDir());
    const owner = member(kafka.shardOwnership("a"));
    atEnd(() => disk.close());
    atEnd(owner.stop);
    const lease = await until(() => owner.leases[0], "the shard");
    const table = await (await kafka.tables(() => disk.store("mirror")))(lease);

    // The responses to AddPartitionsToTxn and to each Produce name the topic.
    let responses = 0;
    proxy.tamper = (chunk) => {
      if (chunk.includes(`${kafka.prefix}-state`) && ++responses === 3) proxy.cut();
    };
    const rows = ["a", "b", "c"].map((key) => [key, Buffer.alloc(500_000)] as const);
    await table.commit(rows, positionAt(0, 1));
    expect(responses).toBeGreaterThan(3);
    const { batches } = await readUpTo(kafka.source("state", `${kafka.prefix}-state`), 0, 5);
    expect(batches.map(({ count }) => count)).toEqual([1, 1, 2, 0]);
    await lease.confirm();
    expect(owner.leases).toHaveLength(1);
  });

  test("silence ends leases and fails appends; afterwards the member rejoins and the reader goes on", async () => {
    let mayFinish = false;
    const owner = member(kafka.shardOwnership("a"), () => until(() => mayFinish, "permission to finish"));
    atEnd(owner.stop);
    const lease = await until(() => owner.leases[0], "the shard");
    await append("before");
    const reading = readUpTo(deltasAsSource(), 0, 2);

    proxy.silent = true;
    await expect(append("lost")).rejects.toMatchObject({ code: "unavailable" });
    await until(() => lease.signal.aborted, "the session to expire");
    expect(lease.held()).toBe(false);

    proxy.silent = false;
    proxy.cut();
    await append("after");
    expect((await reading).values).toEqual(["before", "after"]);
    const assignments = () => kafka.lines.info.filter((line) => line.startsWith("Assigned"));
    await until(() => assignments().length === 2, "the member to rejoin");
    expect(owner.leases).toHaveLength(1);
    mayFinish = true;
    await (await until(() => owner.leases[1], "a new lease")).confirm();
    expect(lease.held()).toBe(false);
  });

  test("closing rejects whatever is pending", async () => {
    const owner = member(kafka.shardOwnership("a"));
    await until(() => owner.leases[0], "the shard");
    proxy.silent = true;
    const source = deltasAsSource();
    const calls = [
      owner.running,
      append("a"),
      source.bounds(),
      readUpTo(source, 0, 1),
      kafka.owners.locate(),
    ];
    const outcomes = Promise.allSettled(calls);
    await kafka.close();
    expect(await outcomes).toMatchObject(calls.map(() => ({ reason: { code: "unavailable" } })));
  });

  test("a deleted topic isn't created again, and a recreated one is read from its start", async () => {
    const topics = await connectTopics(cluster.brokers);
    const topic = await topics.create(1);
    await topics.send(topic, [{ value: "old" }]);
    await topics.close();
    const source = kafka.source("events", topic);
    const reading = readUpTo(source, 0, 2);
    await source.bounds();

    const { admin, send, close } = await connectTopics(cluster.brokers);
    atEnd(close);
    await admin.deleteTopics({ topics: [topic] });
    await until(() => warned(`Can't read topic ${topic}`).length > 0, "a warning");
    await expect(source.bounds()).rejects.toMatchObject({ code: "not_found" });
    expect(await admin.listTopics()).not.toContain(topic);

    await admin.createTopics({ topics: [{ topic, numPartitions: 1 }], waitForLeaders: false });
    await until(() => source.bounds(), "the new topic");
    await send(topic, [{ value: "new 1" }, { value: "new 2" }]);
    expect((await reading).values).toEqual(["old", "new 1", "new 2"]);
  });
});
