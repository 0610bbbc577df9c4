// Sources of several topics, and what Kafka's own tools do to sketchd's consumer groups.
import { readOutput } from "../faults/dedupe/output.ts";
import {
  apiAt,
  asMessages,
  describeWith,
  kafkaTool,
  runSketchd,
  sharedKafka,
  startKafka,
  uniqueName,
  until,
  withScope,
} from "../support/index.ts";

const IDS = { source: "clicks", type: "bitmap", key: "id", window: "1h" };
const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);

describeWith(["kafka", "java", "kcat"], "on Kafka", () => {
  async function installation(scope, brokers = sharedKafka().brokers) {
    const topics = await scope.connect(brokers);
    const [stem, prefix] = [uniqueName("clicks"), uniqueName("sketchd")];
    const output = `${prefix}-unique`;
    return {
      stem,
      prefix,
      topics,
      kafka: { brokers, prefix, shards: 2 },
      stage: { source: "clicks", key: "id", within: "16s", order: false, output },
      async create(name: string, numPartitions = 2) {
        const topic = `${stem}.${name}`;
        await topics.admin.createTopics({ topics: [{ topic, numPartitions }], waitForLeaders: false });
        await until(() => topics.admin.fetchTopicOffsets(topic), `leaders for ${topic}`);
        return topic;
      },
      send: (topic: string, ids: number[]) =>
        topics.send(topic, asMessages(ids.map((id) => ({ id, n: id })))),
      /** Resolves once the stage has dealt with all of its source, and its output has at least `expected`. */
      async expectOutput(api, expected: number[]) {
        const isThrough = ({ forwarded, idless, lag, routedLag }) =>
          lag === 0 && routedLag === 0 && forwarded + idless >= expected.length;
        await until(async () => isThrough((await api.status()).dedupe.clicks), "the stage to catch up");
        const numbers = await until(async () => {
          const read = [];
          for await (const { value } of readOutput(brokers, output)) read.push(JSON.parse(value).n);
          return read.length >= expected.length && read;
        }, "the output");
        expect(numbers.sort((a, b) => a - b)).toEqual(expected);
      },
    };
  }

  test.concurrent(
    "a pattern picks up new topics, and only a topic that is deleted with events unread leaves a gap",
    () =>
      withScope(async (scope) => {
        const { stem, kafka, topics, create, send } = await installation(scope);
        const [web, old] = [await create("web"), await create("old")];
        await Promise.all([
          send(web, range(0, 100)),
          send(old, range(50, 150)),
          send(await create("web.copy"), [999]),
        ]);
        const config = {
          kafka,
          sources: { clicks: { topic: { pattern: `${stem}\\.\\w+` } } },
          sketches: { ids: IDS },
        };
        const start = (role) => scope.start(role, { config });
        const [workers, merger, query] = await Promise.all([
          Promise.all([start("worker"), start("worker")]),
          start("merger"),
          start("query"),
        ]);
        const api = apiAt(query.url);
        await api.caughtUp();
        expect(await api.count("ids")).toMatchObject({ count: 150, complete: true });
        const quietFrom = Date.now();

        const ios = await create("ios", 3);
        await send(ios, range(150, 200));
        await api.caughtUp();
        expect(await api.count("ids")).toMatchObject({ count: 200, complete: true });
        // The query process keeps its own listing of the topics, for up to five seconds.
        const source = async () => (await api.status()).sources.clicks;
        await until(async () => (await source()).partitions > 4, "status to list the new topic");
        expect(await source()).toMatchObject({ topic: `/${stem}\\.\\w+/`, partitions: 7 });

        await until(
          async () => Date.parse((await api.count("ids")).asOf) > quietFrom + 6000,
          "a topic to be quiet",
        );
        await topics.remove(old);
        await api.caughtUp();
        expect(await api.count("ids")).toMatchObject({ count: 200, complete: true });

        await Promise.all(workers.map((worker) => worker.stop()));
        await send(ios, range(200, 210));
        const lag = () => apiAt(merger.url).metric('sketchd_lag_offsets{sketch="ids"}');
        await until(async () => (await lag()) === 10, "the merger to see the lag");
        await topics.remove(ios);
        await api.caughtUp();
        await expect(api.count("ids")).rejects.toMatchObject({ status: 409 });
        expect(await api.count("ids", "partial=true")).toMatchObject({
          count: 200,
          gaps: [{ cause: "deleted" }],
        });
      }),
  );

  test.concurrent("a list is counted and deduplicated across its topics, also one that comes later", () =>
    withScope(async (scope) => {
      const { stem, kafka, stage, topics, create, send, expectOutput } = await installation(scope);
      const [web, ios, deadLetter] = [await create("web"), `${stem}.ios`, `${stem}.dead`];
      await send(web, range(0, 100));
      const sources = { clicks: { topic: [web, ios], deadLetter } };
      const config = {
        kafka,
        sources,
        sketches: { ids: IDS },
        dedupe: { clicks: { ...stage, within: "1h" } },
      };
      const api = apiAt((await scope.start("serve", { config })).url);
      await api.caughtUp();
      expect(await api.count("ids")).toMatchObject({ count: 100, complete: true });
      expect((await api.status()).sources.clicks.warning).toContain(`there is no topic ${ios}`);

      await create("ios");
      await send(ios, range(50, 150));
      await api.caughtUp();
      expect(await api.count("ids")).toMatchObject({ count: 150, complete: true });
      await expectOutput(api, range(0, 150));

      await topics.send(ios, [{ value: "junk", partition: 1 }]);
      await api.caughtUp();
      expect((await api.status()).sources.clicks.lastRejection).toMatchObject({ topic: ios, partition: 1 });
      const letters = [];
      for await (const letter of readOutput(kafka.brokers, deadLetter)) letters.push(letter);
      expect(JSON.stringify(letters)).toContain(ios);
    }),
  );

  test.concurrent("a stage reads other topics in each region, and its ids expire behind all of them", () =>
    withScope(async (scope) => {
      const { stem, kafka, stage, topics, create, expectOutput } = await installation(scope);
      const [here, there, late] = [await create("eu"), await create("us.web"), await create("us.ios")];
      const send = (topic, ids, timestamp) =>
        topics.send(
          topic,
          ids.map((id) => ({ value: JSON.stringify({ id, n: id }), timestamp })),
        );
      const hourAgo = Date.now() - 3_600_000;
      await Promise.all([
        send(here, range(0, 50), hourAgo),
        send(there, range(25, 75), hourAgo),
        send(late, range(60, 90), hourAgo),
      ]);
      const regions = { eu: here, us: { pattern: `${stem}\\.us\\..*` } };
      const config = {
        region: "eu",
        kafka,
        peers: { us: { brokers: kafka.brokers, prefix: uniqueName("peer") } },
        sources: { clicks: {} },
        dedupe: { clicks: { ...stage, within: "2s", regions } },
      };
      const [, query] = await Promise.all(["dedupe", "query"].map((role) => scope.start(role, { config })));
      const api = apiAt(query.url);
      await expectOutput(api, range(0, 90));
      await send(late, [100], Date.now());
      await until(async () => (await api.status()).dedupe.clicks.ids === 1, "the old ids to expire");
    }),
  );

  test.concurrent("resets by Kafka's tool are obeyed in both directions, and every group shows its lag", () =>
    withScope(async (scope) => {
      const { prefix, kafka, stage, topics, create, send, expectOutput } = await installation(scope);
      const topic = await create("web", 1);
      const config = {
        kafka,
        sources: { clicks: { topic } },
        sketches: { ids: IDS },
        dedupe: { clicks: stage },
      };
      const groups = (...names) => names.map((name) => `--group ${prefix}-${name}`).join(" ");
      const readers = groups("workers-clicks", "dedupe-clicks-routers-local");
      let server = await scope.start("serve", { config });
      async function reset(to: string, before = async () => {}) {
        await server.stop();
        await before();
        await kafkaTool(
          "consumer-groups",
          kafka.brokers,
          `${readers} --reset-offsets ${to} --all-topics --execute`,
        );
      }
      async function restart() {
        server = await scope.start("serve", { config });
        const api = apiAt(server.url);
        await api.caughtUp();
        const resets = () => server.logs.filter(({ msg }) => msg.includes("offset was reset"));
        await until(() => resets().length === 2, "the worker and the router to log the reset");
        return api;
      }
      // Without an id, only its position keeps an event from being forwarded twice.
      await topics.send(topic, asMessages([{ n: -1 }]));
      await send(topic, range(0, 50));
      await apiAt(server.url).caughtUp();
      await expectOutput(apiAt(server.url), range(-1, 50));

      await reset("--to-latest", () => send(topic, range(100, 1000)));
      await send(topic, range(50, 100));
      let api = await restart();
      expect(await api.count("ids")).toMatchObject({ count: 100, complete: true });
      await expectOutput(api, range(-1, 100));

      await reset("--to-earliest");
      api = await restart();
      expect(await api.count("ids")).toMatchObject({ count: 1000, complete: true });
      await expectOutput(api, range(-1, 1000));
      expect((await api.status()).dedupe.clicks).toMatchObject({ lost: 0, idless: 1 });

      await reset("--to-earliest", async () => {
        await send(topic, range(1000, 1007));
        await topics.admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: "1008" }] });
      });
      api = await restart();
      expect((await api.status()).sketches.ids.gap).toMatchObject({ offsets: 7 });
      await until(async () => (await api.status()).dedupe.clicks.lost === 7, "the stage to count the loss");

      const others = ["mergers", "dedupe-clicks-forwarders"];
      const hasCommits = async (name) =>
        (await topics.admin.fetchOffsets({ groupId: `${prefix}-${name}` }))[0].partitions.length === 2;
      await until(async () => (await Promise.all(others.map(hasCommits))).every(Boolean), "commits");
      const described = await kafkaTool(
        "consumer-groups",
        kafka.brokers,
        `${readers} ${groups(...others)} --describe`,
      );
      const lags = described
        .split("\n")
        .filter((line) => line.startsWith(prefix))
        .map((line) => line.split(/ +/)[5]);
      expect(lags).toEqual(Array(1 + 1 + 2 + 2).fill(expect.stringMatching(/^\d+$/)));
    }),
  );

  test.concurrent(
    "commits that Kafka refuses are in the log and in status, with the setting to change",
    async () => {
      const cluster = await startKafka({ settings: { "offset.metadata.max.bytes": 100 } });
      await withScope(async (scope) => {
        const { kafka, create, send } = await installation(scope, cluster.brokers);
        const topic = await create("web");
        await send(topic, range(0, 10));
        const config = { kafka, sources: { clicks: { topic } }, sketches: { ids: IDS, more: IDS } };
        const [worker, query] = await Promise.all(
          ["worker", "query"].map((role) => scope.start(role, { config })),
        );
        const cause = expect.stringMatching(
          /^Can't commit the offsets of group .*offset\.metadata\.max\.bytes/,
        );
        // On a new cluster, a process may also wait a few seconds for its coordinator.
        const isAboutCommits = ({ problem }) => problem.includes("commit the offsets");
        const stall = await until(
          async () => (await apiAt(query.url).status()).stalls?.find(isAboutCommits),
          "a stall",
        );
        expect(stall).toEqual({ process: expect.stringContaining(`${worker.pid}`), problem: cause });
        expect(worker.logs).toContainEqual(expect.objectContaining({ level: 40, stalled: true, msg: cause }));
        expect((await runSketchd(["status", "--url", query.url])).stdout).toContain(
          `is stalled: ${stall.problem}`,
        );
      }).finally(cluster.stop);
    },
  );
});
