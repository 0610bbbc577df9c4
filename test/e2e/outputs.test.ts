// Outputs that write to topics, with two query processes. The tests share one installation, and run in order.
import { jest } from "@jest/globals";
import { Partitioners } from "kafkajs";
import { latestOf, type OutputMessage, readOutputTopic } from "../support/output-topics.ts";
import {
  apiAt,
  asMessages,
  connectTopics,
  describeWith,
  runSketchd,
  sharedKafka,
  type Sketchd,
  startSketchd,
  tempDir,
  uniqueName,
  until,
} from "../support/index.ts";

jest.setTimeout(180_000);

const [HOUR_MS, SHARDS] = [3_600_000, 3];
const iso = (time: number) => new Date(time).toISOString();
const hour = (number: number) => Date.UTC(2024, 0, 1) + number * HOUR_MS;
const visits = (page: string | null, users: string, ts: number) =>
  [...users].map((user) => ({ page, user, ts }));

describeWith(["kafka", "kcat"], "outputs", () => {
  const prefix = uniqueName("outputs");
  const [rowsTopic, alertsTopic, ticksTopic] = ["rows", "alerts", "ticks"].map((name) => `${prefix}.${name}`);
  const mergerDir = tempDir();
  let brokers: string[], topics: Awaited<ReturnType<typeof connectTopics>>, source: string, config: object;
  let worker: Sketchd, merger: Sketchd, queries: Sketchd[];

  const api = () => apiAt(queries[0].url);
  const send = (events: object[]) => topics.send(source, asMessages(events));
  const read = (topic: string) => readOutputTopic(brokers, topic);
  const startMerger = () => startSketchd("merger", { config, dataDir: mergerDir });

  /** Waits until the last records of an output's keys are these counts, given as `page hour`. */
  async function expectRows(output: string, expected: Record<string, number>, hours = 6) {
    let found = {};
    const matches = async () => {
      const rows = latestOf(await read(rowsTopic)).filter(
        (row) => row.output === output && Date.parse(row.start) < hour(hours),
      );
      const nameOf = ({ group, start }) =>
        `${"page" in group ? group.page : "all"} ${(Date.parse(start) - hour(0)) / HOUR_MS}`;
      found = Object.fromEntries(rows.map((row) => [nameOf(row), row.count]));
      expect(found).toEqual(expected);
      return true;
    };
    await until(matches, `the rows of ${output}`, 60_000).catch(() => expect(found).toEqual(expected));
  }

  const alertsOf = async (page: string) =>
    (await read(alertsTopic)).map(({ value }) => value).filter(({ group }) => group.page === page);
  const alerts = (page: string, count: number) =>
    until(async () => (await alertsOf(page)).length >= count, `alert ${count} of ${page}`);

  /** How often a row was sent that no test changes. */
  const untouchedRecords = async () =>
    (await read(rowsTopic)).filter(({ key }) => key.includes(`"pages","group":{"page":null}`)).length;
  let untouchedBefore: number;

  beforeAll(async () => {
    brokers = sharedKafka().brokers;
    topics = await connectTopics(brokers);
    source = await topics.create(2);
    const hourly = { sketch: "visitors", step: "1h", topic: rowsTopic };
    config = {
      kafka: { brokers, prefix, shards: SHARDS, replicationFactor: 1 },
      sources: { clicks: { topic: source, time: "ts" } },
      sketches: {
        visitors: { source: "clicks", type: "hll", key: "user", by: ["page", "site"], window: "1h" },
        live: { source: "clicks", type: "hll", key: "user", by: ["page"], window: "1s", retain: "1h" },
      },
      outputs: {
        pages: { ...hourly, by: ["page"] },
        best: { ...hourly, by: ["page"], top: 1 },
        trailing: { ...hourly, by: ["page"], rolling: "2h", min: 3, where: { page: ["/a", "/b"] } },
        total: { ...hourly },
        ticks: { sketch: "live", step: "1s", topic: ticksTopic },
        brief: {
          sketch: "live",
          by: ["page"],
          over: "4s",
          min: 3,
          where: { page: "/brief" },
          topic: alertsTopic,
        },
        busy: { sketch: "live", by: ["page"], over: "10m", min: 5, topic: alertsTopic },
      },
    };
    await send([
      ...visits("/a", "xyz", hour(0)),
      ...visits("/b", "xw", hour(0)),
      ...visits(null, "x", hour(2)),
    ]);
    merger = await startMerger();
    [worker, ...queries] = await Promise.all(
      ["worker", "query", "query"].map((role) => startSketchd(role, { config })),
    );
  });

  afterAll(async () => {
    await Promise.all([worker, merger, ...queries].map((each) => each?.kill()));
    await topics.close();
  });

  test("a new output sends every finished step", async () => {
    await expectRows("pages", { "/a 0": 3, "/b 0": 2, "null 2": 1 });
    await expectRows("best", { "/a 0": 3, "null 2": 1 });
    await expectRows("trailing", { "/a 0": 3, "/a 1": 3 });
    await expectRows("total", { "all 0": 4, "all 1": 0, "all 2": 1 });
  });

  test("keys name the output, the group and the step, and are partitioned as Java's producer does", async () => {
    const messages = await read(rowsTopic);
    const key = `{"output":"pages","group":{"page":"/a"},"start":"2024-01-01T00:00:00.000Z"}`;
    expect(messages.find((each) => each.key === key)!.value).toEqual({
      ...{ output: "pages", group: { page: "/a" }, start: iso(hour(0)), end: iso(hour(1)) },
      ...{ count: 3, lower: 3, upper: expect.any(Number), complete: true, asOf: expect.any(String) },
    });
    const partitionMetadata = [...Array(SHARDS).keys()].map((partitionId) => ({ partitionId, leader: 1 }));
    const partitionOf = ({ key }: OutputMessage) =>
      Partitioners.DefaultPartitioner()({ topic: rowsTopic, partitionMetadata, message: { key } });
    expect(messages.map(({ partition }) => partition)).toEqual(messages.map(partitionOf));
  });

  test("a topic of steps is compacted, and a topic of thresholds is not", async () => {
    const resources = [rowsTopic, alertsTopic].map((name) => ({
      type: 2,
      name,
      configNames: ["cleanup.policy"],
    }));
    const described = (await topics.admin.describeConfigs({ resources, includeSynonyms: false })).resources;
    expect(
      Object.fromEntries(described.map((each) => [each.resourceName, each.configEntries[0].configValue])),
    ).toEqual({
      [rowsTopic]: "compact",
      [alertsTopic]: "delete",
    });
  });

  test("late events send the rows that they change, and retract one that leaves the top", async () => {
    await send(visits("/b", "uv", hour(0)));
    await api().post("clicks", visits("/c", "x", hour(4)));
    await expectRows("pages", { "/a 0": 3, "/b 0": 4, "null 2": 1, "/c 4": 1 });
    await expectRows("best", { "/b 0": 4, "null 2": 1, "/c 4": 1 });
    await expectRows("trailing", { "/a 0": 3, "/a 1": 3, "/b 0": 4, "/b 1": 4 });
    await expectRows("total", { "all 0": 6, "all 1": 0, "all 2": 1, "all 4": 1 });
  });

  test("a deletion retracts its rows, and lets another into the top", async () => {
    await api().delete("visitors", "where.page=/b&where.page=/c");
    await expectRows("pages", { "/a 0": 3, "null 2": 1 });
    await expectRows("best", { "/a 0": 3, "null 2": 1 });
    await expectRows("trailing", { "/a 0": 3, "/a 1": 3 });
    await expectRows("total", { "all 0": 3, "all 1": 0, "all 2": 1, "all 4": 0 }, 5);
  });

  test("a threshold sends one record for a crossing, and another after the group has been below", async () => {
    await send([...visits("/hot", "abcd", Date.now()), ...visits("/cool", "abcd", Date.now())]);
    await send([...visits("/hot", "e", Date.now()), ...visits("/brief", "abc", Date.now() + 2000)]);
    await Promise.all([alerts("/hot", 1), alerts("/brief", 1)]);
    await send(visits("/hot", "fg", Date.now()));
    // A second past the stretch, it has left it.
    await until(
      async () => (await api().count("live", "from=-5s&where.page=/brief")).count === 0,
      "/brief to cool",
    );
    await send(visits("/brief", "abc", Date.now() + 60_000));
    await alerts("/brief", 2);
    expect(await alertsOf("/hot")).toMatchObject([{ output: "busy", count: 5, complete: true }]);
    expect(await alertsOf("/brief")).toHaveLength(2);
    expect(await alertsOf("/cool")).toEqual([]);
  });

  test("after kill -9 and an outage, no step, late event or crossing is missed", async () => {
    const ownerOf = async (output: string) => {
      const { owner } = (await api().status()).outputs[output];
      return queries.find(({ pid }) => owner?.endsWith(`(pid ${pid})`));
    };
    untouchedBefore = await untouchedRecords();
    const killed = await until(() => ownerOf("ticks"), "an owner");
    queries = queries.filter((each) => each !== killed);
    await Promise.all([killed.kill(), merger.stop()]);
    const downAt = Date.now();
    await send([...visits("/a", "q", hour(0)), ...visits("/cool", "e", downAt)]);

    const stalls = async () =>
      (await api().status()).stalls?.some(({ problem }) => problem.startsWith("output "));
    await until(stalls, "status to show the stall");
    merger = await startMerger();
    await expectRows("pages", { "/a 0": 4, "null 2": 1 });
    await alerts("/cool", 1);

    const upAt = Date.now();
    await until(
      async () => Date.parse((await api().status()).outputs.ticks.sentUntil) > upAt,
      "ticks to go on",
    );
    const ticks = latestOf(await read(ticksTopic)).sort((a, b) => a.start.localeCompare(b.start));
    const { rows } = await api().count("live", `step=1s&from=${ticks[0].start}&to=${ticks.at(-1).end}`);
    expect(Date.parse(ticks[0].start)).toBeLessThan(downAt);
    expect(ticks.map(({ start, count }) => ({ start, count }))).toEqual(
      rows.map(({ start, count }) => ({ start, count })),
    );
    const early = (await read(ticksTopic)).filter(({ value }) => value.asOf < value.end);
    expect(early).toEqual([]);
  });

  test("the new owner went on from the commit, and status and metrics name it", async () => {
    expect(await untouchedRecords()).toBe(untouchedBefore);
    const { stdout } = await runSketchd(["status", "--url", queries[0].url]);
    expect(stdout).toMatch(new RegExp(`pages +│ ${rowsTopic} +│ \\S+ \\(pid ${queries[0].pid}\\) +│ 20`));
    expect(await api().metric(`sketchd_output_owned{output="ticks"}`)).toBe(1);
    expect(await api().metric(`sketchd_output_records_total{output="ticks"}`)).toBeGreaterThan(0);
  });

  test("a topic that was deleted is made and filled again", async () => {
    await topics.admin.deleteTopics({ topics: [rowsTopic] });
    await until(
      () => queries[0].logs.some(({ reason }) => `${reason}`.includes("was recreated")),
      "the new topic",
    );
    await expectRows("pages", { "/a 0": 4, "null 2": 1 });
  });
});
