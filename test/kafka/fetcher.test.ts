import { setMaxListeners } from "node:events";
import { readdirSync, readlinkSync } from "node:fs";
import { jest } from "@jest/globals";
import { positionAt } from "@sketchd/core";
import { Client } from "../../packages/kafka/src/client/client.ts";
import { peakResidentMb } from "../bench/installation.ts";
import {
  apiAt,
  connectTopics,
  describeWith,
  sharedKafka,
  uniqueName,
  until,
  withScope,
} from "../support/index.ts";
import { cleanUps, connect, readUpTo } from "./fixtures.ts";

const MiB = 1024 * 1024;

describeWith(["kafka"], "the fetcher", () => {
  const atEnd = cleanUps();
  let kafka: Awaited<ReturnType<typeof connect>>;
  let topics: Awaited<ReturnType<typeof connectTopics>>;
  beforeAll(async () => {
    [kafka, topics] = await Promise.all([connect(), connectTopics(sharedKafka().brokers)]);
  });
  afterAll(() => Promise.all([kafka.close(), topics.close()]));
  afterEach(() => jest.restoreAllMocks());

  function watchFetches() {
    const sends = jest.spyOn(Client.prototype, "send");
    return () => sends.mock.calls.flatMap(([, api, request]) => (api === "Fetch" ? [request] : []));
  }
  function stopSignal() {
    const stop = new AbortController();
    setMaxListeners(0, stop.signal);
    atEnd(() => stop.abort());
    return stop.signal;
  }

  test("a reader that comes during a long poll is served beside it, and then joins it", async () => {
    const fetches = watchFetches();
    const [idle, busy] = [await topics.create(1), await topics.create(1)];
    await topics.send(busy, [{ value: "a" }]);
    const waiting = readUpTo(kafka.source("idle", idle), 0, 1);
    await until(() => fetches().length > 0, "the long poll");
    // Two readers at the end of one partition share a place in the request.
    const readers = ["one", "two"].map((name) => readUpTo(kafka.source(name, busy), 0, 2));
    await until(() => fetches().some(({ maxWaitMs }) => maxWaitMs < 100), "a short poll");
    const isJoined = ({ maxWaitMs, partitions }) =>
      maxWaitMs > 100 &&
      partitions
        .map(({ offset }) => offset)
        .sort()
        .join() === "0,1";
    await until(() => fetches().slice(-2).every(isJoined), "two long polls in a row, for both partitions");

    await Promise.all([topics.send(busy, [{ value: "b" }]), topics.send(idle, [{ value: "c" }])]);
    const values = (await Promise.all([waiting, ...readers])).map((each) => each.values.join(""));
    expect(values).toEqual(["c", "ab", "ab"]);
  });

  describe("with 500 partitions of backlog", () => {
    const [PARTITIONS, EVENTS_EACH, EVENT_BYTES] = [500, 40, 10_000];
    let topic: string;
    beforeAll(async () => {
      topic = await topics.create(PARTITIONS);
      const padding = "x".repeat(EVENT_BYTES);
      const messages = Array.from({ length: PARTITIONS * EVENTS_EACH }, (_, id) => ({
        partition: Math.floor(id / EVENTS_EACH),
        value: `{"id":${id},"padding":"${padding}"}`,
      }));
      await topics.send(topic, messages);
    });
    afterAll(() => topics.remove(topic));

    test("readers that stall hold no more than the budget, and hold up no other source", async () => {
      const [source, signal] = [kafka.source("stalled", topic), stopSignal()];
      const readers = Array.from({ length: PARTITIONS }, (_, partition) =>
        source.read(topic, positionAt(partition), signal, { transient: true })[Symbol.asyncIterator](),
      );
      const held = new Map();
      for (const reader of readers) {
        void reader.next().then(({ value = [] }) => {
          held.set(
            reader,
            [...value].reduce((sum, { records }) => sum + records.length, 0),
          );
        });
      }
      atEnd(() => Promise.all([...held.keys()].map((reader) => reader.return())));
      const heldMiB = () => [...held.values()].reduce((a, b) => a + b, 0) / MiB;
      await until(() => heldMiB() > 55, "the budget to fill");

      const other = await topics.create(1);
      for (let round = 0; round < 30; round++) {
        await topics.send(other, [{ value: `${round}` }]);
        expect((await readUpTo(kafka.source("other", other), round, round + 1)).values).toEqual([`${round}`]);
      }
      expect(heldMiB()).toBeLessThan(64 + 4);

      // Each reader that moves on makes room for the next.
      await until(async () => {
        await Promise.all([...held.keys()].map((reader) => reader.return()));
        return held.size === PARTITIONS;
      }, "every partition to get its turn");
    });

    test("a worker opens a few connections, and its memory stays below the backlog's size", () =>
      withScope(async (scope) => {
        const config = {
          kafka: { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 2 },
          sources: { clicks: { topic } },
          sketches: { ids: { source: "clicks", type: "bitmap", key: "id" } },
        };
        const [worker, , query] = await Promise.all(
          ["worker", "merger", "query"].map((role) => scope.start(role, { config })),
        );
        const api = apiAt(query.url);
        await api.caughtUp();
        expect(await api.count("ids")).toMatchObject({ count: PARTITIONS * EVENTS_EACH, complete: true });
        const folder = `/proc/${worker.pid}/fd`;
        const sockets = readdirSync(folder).filter((fd) =>
          readlinkSync(`${folder}/${fd}`).startsWith("socket"),
        );
        expect(sockets.length).toBeLessThanOrEqual(20);
        expect(peakResidentMb(worker)).toBeLessThan(250);
      }));
  });
});
