// A new user's mistakes, each on a source of its own. One `sketchd status` must name them all.
import {
  apiAt,
  asMessages,
  configFile,
  connectTopics,
  describeWith,
  processesPerTest,
  runSketchd,
  sharedKafka,
  type Sketchd,
  startSketchd,
  uniqueName,
  until,
} from "../support/index.ts";

const start = processesPerTest();
const events = ["ann", "bob", "cy"].map((user) => ({
  user,
  action: "view",
  ts: Date.now() - 3 * 86_400_000,
}));

async function problemsOf({ url }: Sketchd) {
  const { stdout } = await runSketchd(["status", "--url", url]);
  const lines = [...stdout.matchAll(/^! (\w+ \w+): (.*)$/gm)];
  return Object.fromEntries(lines.map(([, subject, problem]) => [subject, problem]));
}

describeWith(["kafka"], "on Kafka, status names", () => {
  let topics: Awaited<ReturnType<typeof connectTopics>>;
  let server: Sketchd;
  let problems: Record<string, string>;
  let config;
  const missing = uniqueName("clciks");

  beforeAll(async () => {
    topics = await connectTopics(sharedKafka().brokers);
    const [topic, empty, avro, mixed, deleted] = await Promise.all(
      [2, 1, 1, 1, 1].map((n) => topics.create(n)),
    );
    await topics.send(topic, asMessages(events));
    await topics.send(avro, [{ value: Buffer.from("\0\0\0\0\x07\x06ann") }]);
    await topics.send(mixed, [...asMessages(events), { value: "{" }]);
    await topics.send(deleted, [{ key: "ann", value: null }]);
    const sources = {
      good: { topic, time: "ts" },
      absent: { topic: missing },
      empty: { topic: empty },
      untimed: { topic, time: "timestamp" },
      mistimed: { topic, time: "action" },
      avro: { topic: avro },
      mixed: { topic: mixed },
      deleted: { topic: deleted },
    };
    const sketch = (source: string, more = {}) => ({ source, type: "hll", key: "user", ...more });
    const sketches = {
      ...Object.fromEntries(Object.keys(sources).map((name) => [name, sketch(name)])),
      misspelt: sketch("good", { key: "usr" }),
      ungrouped: sketch("good", { by: ["action", "acton"] }),
      old: sketch("good", { retain: "1d" }),
      picky: sketch("good", { where: { action: "View" } }),
      ids: sketch("good", { type: "bitmap" }),
    };
    config = { kafka: { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 1 }, sources, sketches };
    server = await startSketchd("serve", { config });
    await until(async () => {
      const { absent: _, ...others } = (await apiAt(server.url).status()).sketches;
      return Object.values(others).every(({ lag, added }) => lag === 0 && added !== null);
    }, "the topics to be read");
    // The mergers know of absent fields, and may be a little behind the workers' commits.
    await until(async () => (await apiAt(server.url).count("ungrouped")).count > 0, "the cells to arrive");
    problems = await problemsOf(server);
  });
  afterAll(() => Promise.all([server.kill(), topics.close()]));

  test.each([
    [
      "a misspelt key",
      "sketch misspelt",
      /no event has had its key \(usr\): 3 of 3 events.*"sketchd drop misspelt --yes"/,
    ],
    ["a misspelt by field", "sketch ungrouped", /^no event has had its by field "acton", so/],
    ["a missing topic", "source absent", /Topic clciks-\w+ does not exist.*correct sources\.absent\.topic/],
    ["an empty topic", "source empty", /is empty.*correct sources\.empty\.topic/],
    [
      "a time field that no event has",
      "source untimed",
      /"timestamp" is missing.*sources\.untimed\.time.*drop/,
    ],
    [
      "a time field that is no time",
      "source mistimed",
      /"action" is neither ISO 8601.*sources\.mistimed\.time/,
    ],
    [
      "events older than retain",
      "sketch old",
      /3 of 3 events came older than retain \(1d\).*"ts".*raise retain/,
    ],
    ["a where that nothing passes", "sketch picky", /3 of 3 events failed where \(on "action"\)/],
    ["text in a bitmap", "sketch ids", /"user".*a bitmap takes only whole numbers.*Use type hll/],
    ["the wrong format", "source avro", /invalid JSON.*sources\.avro\.format \(now json\)/],
    [
      "one bad event among good ones",
      "source mixed",
      /^last rejected offset 3 of partition 0 .*invalid JSON/,
    ],
    ["a topic of tombstones", "source deleted", /only tombstones/],
  ])("%s", (_, subject, problem) => {
    expect(problems[subject]).toMatch(problem);
  });

  test("nothing else", () => {
    expect(Object.keys(problems)).toHaveLength(12);
  });

  test("what the log says of a path that never matches", () => {
    const warnings = server.logs.filter(({ sketch }) => sketch === "misspelt" || sketch === "good");
    expect(warnings).toMatchObject([{ reason: expect.stringContaining("had its key (usr)") }]);
  });

  test("a fix that works", async () => {
    await server.stop();
    const { kafka, sources, sketches } = config;
    await runSketchd(["drop", "untimed", "--yes", "--config", configFile({ kafka })]);
    const fixed = await start("serve", {
      config: {
        kafka,
        sources: { good: sources.good, untimed: { ...sources.untimed, time: "ts" } },
        sketches: { untimed: sketches.untimed, longer: { ...sketches.old, retain: "7d" } },
      },
    });
    const api = apiAt(fixed.url);
    await api.caughtUp();
    expect([(await api.count("untimed")).count, (await api.count("longer")).count]).toEqual([3, 3]);
    expect(await problemsOf(fixed)).toEqual({});
  });
});

test("standalone, status names what went wrong with posts, and metrics count them", async () => {
  const sources = { posts: {}, untimed: { time: "timestamp" }, quiet: {}, unread: { topic: "clicks" } };
  const sketches = Object.fromEntries(
    Object.keys(sources).map((source) => [source, { source, type: "hll", key: "usr" }]),
  );
  const server = await start("serve", { config: { sources, sketches } });
  const api = apiAt(server.url);
  await Promise.all([api.post("posts", events), api.post("untimed", events)]);
  expect(await problemsOf(server)).toEqual({
    "sketch posts": expect.stringContaining("had its key (usr)"),
    "source untimed": expect.stringMatching(/rejected 3 of 3 events.*the time field "timestamp"/),
    "source quiet": expect.stringContaining("no event has been posted"),
    "source unread": expect.stringContaining("no kafka section"),
  });
  expect(await api.metric('sketchd_events_total{source="posts",sketch="posts",outcome="missingKey"}')).toBe(
    3,
  );
  expect(await api.metric('sketchd_events_total{source="untimed",outcome="rejected"}')).toBe(3);
  expect(server.logs).toContainEqual(expect.objectContaining({ reason: expect.stringContaining("(usr)") }));
});
