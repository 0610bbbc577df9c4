import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  asMessages,
  configFile,
  connectTopics,
  describeWith,
  processesPerTest,
  runSketchd,
  sharedKafka,
  tempDir,
  uniqueName,
} from "../support/index.ts";

const start = processesPerTest();
const users = { source: "clicks", type: "hll", key: "user" };
const check = (config: object, ...args: string[]) =>
  runSketchd(["check", "--config", configFile(config), ...args]);

/** The rows of the first table after `line`, its header included. */
function tableUnder(output: string, line: string): string[][] {
  const drawn = output.slice(output.indexOf(line)).split("└")[0];
  return [...drawn.matchAll(/^│(.*)│$/gm)].map(([, row]) => row.split("│").map((cell) => cell.trim()));
}

test("check says what is configured, or what is wrong", async () => {
  const config = { sources: { clicks: { time: "ts" } }, sketches: { users: { ...users, retain: "7d" } } };
  const [valid, invalid, topicless, none] = await Promise.all([
    check(config),
    check({ ...config, sketches: { users: { ...users, windw: "1h" } } }),
    check(config, "--sample", "5"),
    check(config, "--sample", "0"),
  ]);
  expect(valid).toMatchObject({ code: 0, stdout: expect.stringContaining("is valid") });
  expect(tableUnder(valid.stdout, "│ sketch")[1]).toEqual([
    "users",
    "clicks",
    "hll",
    "user",
    "-",
    "-",
    "1d",
    "7d",
  ]);
  expect(invalid).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("windw") });
  expect(topicless).toMatchObject({ code: 1, stderr: expect.stringContaining("no kafka section") });
  expect(none).toMatchObject({ code: 1, stderr: expect.stringContaining("from 1 to 1000") });
});

test("check lists the outputs, and one that could never run stops it and every role", async () => {
  const config = {
    kafka: { brokers: ["127.0.0.1:1"] },
    sources: { clicks: { topic: "t" } },
    sketches: { users: { ...users, by: ["page"], window: "1h" } },
  };
  const daily = { sketch: "users", step: "1d", tz: "Europe/Berlin", rolling: "7d", topic: "daily" };
  const pages = { sketch: "users", by: "page", over: "2h", min: 2, top: 5, metrics: true };
  const invalid = configFile({ ...config, outputs: { daily: { ...daily, tz: "Asia/Kolkata" } } });
  const [valid, ...refused] = await Promise.all([
    check({ ...config, outputs: { daily, pages } }),
    ...["check", "serve", "worker"].map((command) => runSketchd([command, "--config", invalid])),
  ]);
  expect(tableUnder(valid.stdout, "│ output").slice(1)).toEqual([
    ["daily", "users", "-", "-", "each 1d in Europe/Berlin, rolling 7d", "daily", "-"],
    ["pages", "users", "page", "-", "the last 2h, min 2, top 5", "-", "/v1/metrics"],
  ]);
  for (const each of refused)
    expect(each).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/yaml:\d+: outputs\.daily\.step .*window: 30m/),
    });
});

test("with Kafka unreachable or with no data, check says that it compared nothing, and passes", async () => {
  const offline = {
    kafka: { brokers: ["127.0.0.1:1"] },
    sources: { clicks: { topic: "t" } },
    sketches: { users },
  };
  const empty = tempDir();
  const [unreachable, sampling, ...standalone] = await Promise.all([
    check(offline),
    check(offline, "--sample", "1"),
    check({}, "--data-dir", empty),
    check({}, "--data-dir", join(empty, "absent")),
  ]);
  for (const each of [unreachable, ...standalone])
    expect(each).toMatchObject({
      code: 0,
      stderr: "",
      stdout: expect.stringContaining("! nothing was compared"),
    });
  expect(sampling).toMatchObject({ code: 1, stderr: expect.stringContaining("Can't reach") });
  expect(readdirSync(empty)).toEqual([]);
});

test("check reads a data directory of format 1, and changes no byte of it", async () => {
  const dataDir = tempDir();
  cpSync(new URL("../stored/v1/data", import.meta.url), dataDir, { recursive: true });
  const folder = join(dataDir, "leveldb");
  const files = () => readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), "base64")]);
  const before = files();
  const { code, stdout } = await check({}, "--data-dir", dataDir);
  expect([code, stdout]).toEqual([0, expect.stringContaining("no longer configured; its cells stay until")]);
  expect(files()).toEqual(before);
});

describeWith(["kafka"], "check against the catalog", () => {
  test("lists every change and every refusal, and appends nothing", async () => {
    const kafka = { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 1 };
    const daily = (retain?: string) => ({ ...users, window: "1d", retain });
    const configOf = (sketches: object) => ({ kafka, sources: { clicks: {} }, sketches });
    const stored = configOf({ slip: daily("730d"), rekeyed: users, longer: daily("7d"), gone: daily("2d") });
    expect(await check(stored)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("nothing is stored yet"),
    });
    await (await start("query", { config: stored, ready: false })).kill();

    const changed = configOf({
      slip: daily("24m"),
      rekeyed: { ...users, key: "id" },
      longer: daily("1y"),
      added: users,
    });
    const [checked, started] = await Promise.all([
      check(changed),
      runSketchd(["query", "--port", "0", "--config", configFile(changed)]),
    ]);
    expect(checked.code).toBe(1);
    expect(checked.stdout.trimEnd().split("\n").slice(-4)).toEqual([
      "compared with the stored catalog: a start would be refused",
      '- sketch "longer" goes from retain 7d (7 days) to 1y (1 year)',
      '- sketch "added" is new',
      '- sketch "gone" is stored and no longer configured; its cells expire by retain 2d (2 days)',
    ]);
    const refusals = checked.stderr.trimEnd().split("\n");
    expect(refusals).toEqual([
      expect.stringContaining('add "retainWas: 730d"'),
      expect.stringContaining('"rekeyed" is stored with key'),
    ]);
    expect(started).toMatchObject({ code: 1, stderr: expect.stringContaining(refusals[0]) });

    const longer = await check(configOf({ ...stored.sketches, longer: daily("1y") }));
    expect(longer).toMatchObject({ code: 0, stdout: expect.stringContaining("a start would go ahead") });
    expect(await check(stored)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("would change nothing"),
    });
  });
});

describeWith(["kafka"], "check --sample", () => {
  let topics: Awaited<ReturnType<typeof connectTopics>>;
  beforeAll(async () => void (topics = await connectTopics(sharedKafka().brokers)));
  afterAll(() => topics.close());
  const kafka = () => ({ ...sharedKafka(), prefix: uniqueName("sketchd") });

  test("shows what each sketch takes of each event, or why it skips", async () => {
    const topic = await topics.create(1);
    const ts = "2024-03-01T10:20:30.456+01:00";
    await topics.send(topic, [
      { value: `{"user":18446744073709551615,"page":"/a","ts":"${ts}"}` },
      ...asMessages([
        { user: ["\u001b[2J\u202e", "b"], ts },
        { user: { id: 1 }, page: "/a", ts },
      ]),
      { key: "k", headers: { "x\u001b": "1" }, value: JSON.stringify({ who: { "i.d": 1 }, page: "/a", ts }) },
      ...asMessages([
        { user: "a", ts: "noon" },
        { user: "a", at: ts },
      ]),
      { value: "a,b" },
      { value: null },
    ]);
    const sketches = {
      users: { ...users, by: ["page"], window: "1h" },
      ids: { ...users, type: "bitmap", retain: "7d" },
      docs: { ...users, where: { ts: { exists: true }, page: { prefix: "/docs" } } },
    };
    const { code, stdout } = await check(
      { kafka: kafka(), sources: { clicks: { topic, time: "ts" } }, sketches },
      "--sample",
      "20",
    );
    expect(code).toBe(0);
    const when = ["2024-03-01 09:20:30.456", "2024-03-01 09:00"];
    expect(tableUnder(stdout, "sketch users: 2 added, 1 missingKey, 1 badKey")).toEqual([
      ["partition:offset", "key user", "time (UTC)", "window", "by page", "outcome"],
      ["0:0", '"18446744073709551615"', ...when, '"/a"', "added"],
      ["0:1", '"\\u001b[2J\\u202e", "b"', ...when, "(missing)", "added"],
      ["0:2", "(object, binary or too long)", ...when, '"/a"', "badKey: user is unusable"],
      ["0:3", "(missing)", ...when, '"/a"', "missingKey"],
    ]);
    const outcomes = (line: string) =>
      tableUnder(stdout, line)
        .slice(1)
        .map((row) => row.at(-1));
    expect(outcomes("sketch ids:").slice(0, 2)).toEqual([
      "expired: older than retain (7d)",
      "badKey: not a whole number from 0 to 2^64 - 1",
    ]);
    expect(outcomes("sketch docs:").slice(0, 2)).toEqual([
      'filtered: page is "/a"',
      "filtered: page is (missing)",
    ]);
    expect(outcomes("source clicks: 8 recent events")).toEqual([
      expect.stringMatching(/"ts" is neither ISO 8601.*: "noon"$/),
      expect.stringContaining('"ts" is missing'),
      expect.stringMatching(/invalid JSON.*the value is "a,b"$/),
      "tombstone",
    ]);
    expect(stdout).toContain('no "user" have these paths: who.i\\.d, page, ts, $key, $headers.x\\u001b\n');
    expect(stdout).toContain('no "ts" have these paths: user, at\n');
    expect(stdout.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
  });

  test("suggests the paths within the events that each names", async () => {
    const topic = await topics.create(1);
    const value = JSON.stringify({ id: 1, batches: [{ items: [{ who: { id: "a" } }, { page: "/" }] }] });
    await topics.send(topic, [{ value }]);
    const sources = { clicks: { topic, each: "batches.items" } };
    const { stdout } = await check({ kafka: kafka(), sources, sketches: { users } }, "--sample", "1");
    expect(stdout).toContain("have these paths: who.id, page\n");
  });

  test("reads a topic in its source's format", async () => {
    const [topic, proto] = [await topics.create(1), join(tempDir(), "click.proto")];
    writeFileSync(
      proto,
      'syntax = "proto2"; message Click { optional string user = 1; optional string page = 2; }',
    );
    const values = ["\n\x03ann", "\n\x09cut", null, "\x12\x02/a", "\n\x03bob"];
    await topics.send(
      topic,
      values.map((value) => ({ value })),
    );
    const sources = { clicks: { topic, format: "protobuf", proto } };
    const { stdout } = await check({ kafka: kafka(), sources, sketches: { users } }, "--sample", "5");
    expect(tableUnder(stdout, "sketch users").map(([, key]) => key)).toEqual([
      "key user",
      '"ann"',
      "(missing)",
      '"bob"',
    ]);
    expect(stdout).toMatch(/0:1 +│ rejected: the value can't be read as Protobuf/);
    expect(stdout).toContain("have these paths: page\n");
  });

  test("takes the latest committed events of every partition, and leaves no trace", async () => {
    const [topic, empty] = await Promise.all([topics.create(4), topics.create(1)]);
    const some = (partition: number, count: number) =>
      Array.from({ length: count }, (_, user) => ({ partition, value: JSON.stringify({ user }) }));
    await topics.send(topic, [...some(0, 100), ...some(1, 1), ...some(3, 10)]);
    const producer = topics.kafka.producer({ transactionalId: uniqueName("aborter"), idempotent: true });
    await producer.connect();
    const transaction = await producer.transaction();
    await transaction.send({ topic, messages: some(3, 50) });
    await transaction.abort();
    await producer.disconnect();

    const settings = kafka();
    const sources = {
      absent: { topic: `${settings.prefix}-absent` },
      quiet: { topic: empty },
      clicks: { topic, deadLetter: `${settings.prefix}-dead` },
    };
    const { code, stdout } = await check({ kafka: settings, sources, sketches: { users } }, "--sample", "5");
    const sampled = tableUnder(stdout, "sketch users: 5 added")
      .slice(1)
      .map(([offset, key]) => `${offset} ${key}`);
    expect(sampled).toEqual(['0:98 "98"', '0:99 "99"', '1:0 "0"', '3:8 "8"', '3:9 "9"']);
    expect(stdout).toContain(`topic ${empty} is empty`);
    expect(stdout).toContain("does not exist; create it, or correct sources.absent.topic");
    expect(code).toBe(1);
    const { groups } = await topics.admin.listGroups();
    const names = [...(await topics.admin.listTopics()), ...groups.map(({ groupId }) => groupId)];
    expect(names.filter((name) => name.startsWith(settings.prefix))).toEqual([]);
  });
});
