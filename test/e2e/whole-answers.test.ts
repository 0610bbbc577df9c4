// A sketch on a topic whose head is already deleted, as seen through HTTP, the command and the Redis port.
import { Redis } from "ioredis";
import {
  apiAt,
  connectTopics,
  describeWith,
  runSketchd,
  sharedKafka,
  startSketchd,
  tempDir,
  uniqueName,
} from "../support/index.ts";

const DAY = 86_400_000;
const TODAY = Math.floor(Date.now() / DAY) * DAY;
const iso = (time) => new Date(time).toISOString();
/** Users 0 to 9 came nine days ago at noon, 10 to 19 a day later, and so on. */
const noonOf = (user) => TODAY + (Math.floor(user / 10) - 9) * DAY + DAY / 2;

describeWith(["kafka"], "a topic whose first 50 of 90 events are gone", () => {
  let topics, topic, options, server, api, redis;

  const sketchd = (...args) => runSketchd([...args, "--url", server.url]);
  const printed = async (...args) => {
    const { code, stdout, stderr } = await sketchd(...args);
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    return stdout;
  };
  const send = (users, timeOf) =>
    topics.send(
      topic,
      users.map((user) => ({
        timestamp: `${timeOf(user)}`,
        value: JSON.stringify({ user, ts: timeOf(user) }),
      })),
    );
  const trim = (offset) =>
    topics.admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: `${offset}` }] });

  async function start() {
    server = await startSketchd("serve", options);
    api = apiAt(server.url);
    redis = new Redis(server.logs.find(({ msg }) => msg === "listening").redisPort, "127.0.0.1");
    await api.caughtUp();
  }
  async function stop() {
    redis?.disconnect();
    await server?.stop();
  }

  beforeAll(async () => {
    topics = await connectTopics(sharedKafka().brokers);
    topic = await topics.create(1);
    await send([...Array(90).keys()], noonOf);
    await trim(50);
    const sketch = { source: "clicks", key: "user" };
    const config = {
      kafka: { ...sharedKafka(), prefix: uniqueName("whole"), shards: 3 },
      sources: { clicks: { topic, time: "ts" } },
      sketches: {
        visitors: { ...sketch, type: "bitmap", window: "1d", retain: "60d" },
        seen: { ...sketch, type: "bloom", capacity: 1000, errorRate: 1e-6 },
      },
    };
    options = { config, dataDir: tempDir(), args: ["--redis-port", "0"] };
    await start();
  });
  afterAll(() => Promise.all([stop(), topics?.close()]));

  const head = { from: null, to: expect.any(String), cause: "before_start" };

  test("a question with no from is answered with what there is", async () => {
    expect(await api.count("visitors")).toMatchObject({
      count: 40,
      exact: false,
      complete: false,
      gaps: [head],
    });
    expect(await printed("count", "visitors")).toMatch(
      /^40 distinct \(incomplete\)\n.*\nincomplete: .*before_start/,
    );
    expect(await printed("contains", "seen", "1", "60")).toMatch(/1 +│ unknown.*\n.*60 +│ yes/);
    expect([await redis.pfcount("visitors"), await redis.call("BF.EXISTS", "seen", "60")]).toEqual([40, 1]);
  });

  test("the command says in one line why it can't go back 30 days, and the from that it names is answered", async () => {
    const { code, stdout, stderr } = await sketchd("count", "visitors", "--from", "-30d");
    expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
    const line =
      /^sketchd: .* lacks events before .*before_start.* --from (\S+), .*--partial.*"sketchd accept visitors"\n$/;
    expect(stderr).toMatch(line);
    const [, from] = line.exec(stderr);
    expect(from).toBe(iso(TODAY - 3 * DAY));
    expect(await printed("count", "visitors", "--from", from)).toContain("30 distinct (exact)");
  });

  test("a partial answer marks the rows that the gap overlaps", async () => {
    const [from, to] = [iso(TODAY - 5 * DAY), iso(TODAY - 2 * DAY)];
    const query = `from=${from}&to=${to}&step=1d`;
    await expect(api.count("visitors", query)).rejects.toMatchObject({ status: 409 });
    const { rows, gaps } = await api.count("visitors", `${query}&partial=true`);
    expect(gaps).toEqual([head]);
    expect(rows.map(({ count, partial }) => [count, partial])).toEqual([
      [0, true],
      [10, true],
      [10, undefined],
    ]);
    const table = await printed("count", "visitors", "--from", from, "--to", to, "--step", "1d", "--partial");
    expect(table).toMatch(/ 0 │ partial │\n.* 10 │ partial │\n.* 10 │ +│\n/);
  });

  test("accept shows the gaps, and with --yes forgets those of that sketch alone", async () => {
    expect(await printed("status")).toMatch(/! sketch visitors: it lacks events before .*before_start/);
    expect(await printed("accept", "visitors")).toMatch(/before_start.*\nNothing was changed/);
    expect((await api.status()).sketches.visitors.gaps).toEqual([head]);

    expect(await printed("accept", "visitors", "--yes")).toMatch(/before_start.*\nAccepted/);
    expect(await api.count("visitors", "from=-30d")).toMatchObject({
      count: 40,
      exact: true,
      complete: true,
    });
    expect((await api.status()).sketches).toMatchObject({ visitors: { gaps: [] }, seen: { gaps: [head] } });
    for (const flags of [[], ["--yes"]])
      expect((await sketchd("accept", "visits", ...flags)).stderr).toContain('there is no sketch "visits"');
  });

  test("the keys of Redis clients are accepted by their own name", async () => {
    expect(await printed("accept", "redis:keys", "--yes")).toBe("redis:keys has no gaps.\n");
  });

  test("events that Kafka then deletes unread make every port refuse, and the accepted gap stays forgotten", async () => {
    await stop();
    await send([90, 91, 92, 93], () => Date.now());
    await trim(93);
    await start();

    await expect(api.count("visitors")).rejects.toMatchObject({ status: 409 });
    await expect(redis.pfcount("visitors")).rejects.toThrow(
      /^ERR sketch "visitors" lacks events from .*deleted/,
    );
    await expect(redis.call("BF.EXISTS", "seen", "90")).rejects.toThrow(/^ERR .*deleted/);
    expect(await api.count("visitors", "partial=true")).toMatchObject({
      count: 41,
      gaps: [{ cause: "deleted" }],
      gap: { offsets: 3 },
    });

    const response = await fetch(`${server.url}/v1/sketches/seen/gaps`, { method: "DELETE" });
    expect(await response.json()).toMatchObject({ accepted: [head, { cause: "deleted" }] });
    expect(await api.contains("seen", [90, 93])).toEqual({
      present: [false, true],
      errorRate: expect.any(Number),
      complete: true,
      asOf: expect.any(String),
    });
  });
});
