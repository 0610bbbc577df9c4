// These tests share one installation, and run in order. Its peer `us` is healthy, and its peer `ap` closes every
// connection.
import { once } from "node:events";
import { createServer } from "node:net";
import { Partitioners } from "kafkajs";
import {
  apiAt,
  asMessages,
  createScope,
  describeWith,
  sharedKafka,
  type Sketchd,
  uniqueName,
  until,
} from "../support/index.ts";
import { ALERTS, DASHBOARD_QUERIES, labelsIn, metricsIn, promtool, read } from "./files.ts";

const SKETCHES = {
  visitors: { source: "clicks", type: "hll", key: "user", window: "1h" },
  seen: {
    source: "clicks",
    type: "bloom",
    key: "id",
    window: "1d",
    retain: "1d",
    errorRate: 0.1,
    capacity: 1000,
  },
};
const POSTED_IDS = 60_000;
const HTTP = "sketchd_http_request_duration_seconds";

async function scrape({ url }: Sketchd) {
  const text = await (await fetch(`${url}/metrics`)).text();
  const samples = Array.from(
    text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm),
    ([, name, labels = "", value]) => ({
      name,
      labels: Object.fromEntries(Array.from(labels.matchAll(/(\w+)="([^"]*)"/g), (match) => match.slice(1))),
      value: Number(value),
    }),
  );
  const series = (name: string, labels = {}) =>
    samples.filter(
      (each) =>
        each.name === name && Object.entries(labels).every(([key, value]) => each.labels[key] === value),
    );
  const values = (name: string, labels = {}) => series(name, labels).map(({ value }) => value);
  /** Undefined if there is no such series. */
  const sum = (name: string, labels = {}) =>
    values(name, labels).reduce((total, value) => (total ?? 0) + value, undefined);
  return { text, samples, series, values, sum };
}

type Scrape = Awaited<ReturnType<typeof scrape>>;

/** Scrapes until the expectations hold. */
function eventually(process: Sketchd, check: (scraped: Scrape) => unknown) {
  return until(async () => (await check(await scrape(process)), true), "the metrics", 30_000);
}

describeWith(["kafka", "promtool"], "metrics", () => {
  const deadPeer = createServer((socket) => socket.destroy());
  const scope = createScope();
  let topics, topic: string, config, eu: Sketchd, us: Sketchd, api;

  const start = (role: string, settings: object) => scope.start(role, { config: settings });

  beforeAll(async () => {
    const { brokers } = sharedKafka();
    await once(deadPeer.listen(0, "127.0.0.1"), "listening");
    topics = await scope.connect();
    topic = await topics.create(1);
    const refusing = uniqueName("refusing");
    // A compacted topic refuses records that have no key.
    const configEntries = [{ name: "cleanup.policy", value: "compact" }];
    await topics.admin.createTopics({ topics: [{ topic: refusing, configEntries }], waitForLeaders: false });

    const clusters = { eu: { brokers, prefix: uniqueName("eu") }, us: { brokers, prefix: uniqueName("us") } };
    // With a short `within`, input watermarks are sent every second.
    const stage = { source: "clicks", key: "id", within: "10s", order: false };
    config = {
      region: "eu",
      kafka: { ...clusters.eu, shards: 2 },
      peers: { us: clusters.us, ap: { brokers: [`127.0.0.1:${deadPeer.address().port}`] } },
      sources: { clicks: { topic } },
      sketches: SKETCHES,
      dedupe: {
        well: { ...stage, output: uniqueName("unique") },
        cut: { ...stage, output: uniqueName("unique"), regions: ["eu", "ap"] },
        stuck: { ...stage, output: refusing },
      },
      outputs: { crowd: { sketch: "visitors", over: "1h", min: 1, topic: uniqueName("alerts") } },
    };
    const peer = { region: "us", kafka: { ...clusters.us, shards: 2 }, peers: { eu: clusters.eu } };
    [eu, us] = await Promise.all([
      start("serve", config),
      start("serve", { ...peer, sources: { clicks: {} }, sketches: { visitors: SKETCHES.visitors } }),
    ]);
    api = apiAt(eu.url);
  });

  afterAll(async () => {
    await scope.close();
    deadPeer.close();
  });

  test("events are counted by outcome, and only a dead input holds back expiry", async () => {
    const now = Date.now();
    const clicks = (ids: number[], time: number) =>
      asMessages(ids.map((id) => ({ id, user: id % 2 ? "ada" : undefined }))).map((message) => ({
        ...message,
        timestamp: String(time),
      }));
    const ids = Array.from({ length: 20 }, (_, id) => id);
    await topics.send(topic, clicks([...ids, 1, 3], now - 600_000));
    await eventually(eu, ({ sum }) =>
      expect(sum("sketchd_dedupe_events_total", { dedupe: "cut", outcome: "forwarded" })).toBe(20),
    );
    await topics.send(topic, [...clicks([21], now), { value: "{", timestamp: String(now) }]);

    await eventually(eu, ({ sum, values }) => {
      const events = (outcome: string) => sum("sketchd_events_total", { sketch: "visitors", outcome });
      expect([events("added"), events("missingKey")]).toEqual([13, 10]);
      expect(sum("sketchd_events_total", { outcome: "rejected" })).toBe(1);
      expect(values("sketchd_dedupe_events_total", { dedupe: "well" })).toEqual([21, 2, 1, 0]);
      expect(values("sketchd_dedupe_expiry_lag_seconds", { dedupe: "well" })).toEqual([0, 0]);
      expect(values("sketchd_dedupe_expiry_lag_seconds", { dedupe: "cut" })).toEqual([600, 600]);
    });
  });

  test("shards and filters show what status and a lookup say", async () => {
    await api.post(
      "clicks",
      Array.from({ length: POSTED_IDS }, (_, id) => ({ id: `posted-${id}` })),
    );
    await api.caughtUp();
    await eventually(eu, ({ sum }) => expect(sum("sketchd_bloom_layers")).toBeGreaterThan(0));
    // Half as many again, so that the filter grows.
    await api.post(
      "clicks",
      Array.from({ length: POSTED_IDS / 2 }, (_, id) => ({ id: `later-${id}` })),
    );
    await eventually(eu, ({ sum }) => expect(sum("sketchd_bloom_layers")).toBeGreaterThan(1));

    await eventually(eu, async ({ sum, values, series }) => {
      const { errorRate } = await api.contains("seen", [..."abcdefghijklmnopqrstuvwxyz"]);
      expect(errorRate).toBeGreaterThan(0.001);
      const { shards } = await api.status();
      const byShard = (name: string) => ["0", "1"].map((shard) => sum(name, { shard }));
      expect(sum("sketchd_shards")).toBe(2);
      expect(byShard("sketchd_shard_serving")).toEqual([1, 1]);
      expect(byShard("sketchd_shard_memory_bytes")).toEqual(shards.map(({ memoryBytes }) => memoryBytes));
      expect(byShard("sketchd_shard_unsaved_deltas")).toEqual(
        shards.map(({ offset, checkpointOffset }) => offset - checkpointOffset),
      );
      expect(sum("sketchd_shard_unsaved_deltas")).toBeGreaterThan(0);
      expect(values("sketchd_catching_up")).toEqual([0, 0]);

      expect(series("sketchd_bloom_error_ratio").map(({ labels }) => labels)).toEqual([{ sketch: "seen" }]);
      expect(sum("sketchd_bloom_error_ratio")).toBeCloseTo(errorRate, 9);
      expect(sum("sketchd_bloom_fill_ratio")).toBeCloseTo(errorRate / 0.1, 9);
      expect(sum("sketchd_bloom_layer_bytes")).toBeGreaterThan(POSTED_IDS);
      expect(sum("sketchd_bloom_memory_bytes")).toBeGreaterThan(sum("sketchd_bloom_layer_bytes"));
      expect(sum("sketchd_bloom_memory_bytes")).toBeLessThanOrEqual(sum("sketchd_shard_memory_bytes"));
    });
  });

  test("requests are timed by route and status, and no caller's text becomes a label", async () => {
    const paths = ["visitors/count", "visitors/count", "secret/count", "visitors/count?secret=1", "secret"];
    const statuses = [];
    for (const path of paths) statuses.push((await fetch(`${eu.url}/v1/sketches/${path}`)).status);
    await eventually(eu, ({ text, sum }) => {
      const route = "/v1/sketches/:name/count";
      expect(statuses).toEqual([200, 200, 404, 400, 404]);
      expect(["200", "400", "404"].map((status) => sum(`${HTTP}_count`, { route, status }))).toEqual([
        2, 1, 1,
      ]);
      expect(sum(`${HTTP}_bucket`, { route, status: "200", le: "30" })).toBe(2);
      expect(text).not.toContain("secret");
    });
  });

  test("a dead peer, a mismatch and a stuck stage stand out from the healthy ones", async () => {
    await eventually(eu, ({ sum, values }) => {
      const peerLag = (peer: string, sketch: string) => sum("sketchd_peer_lag_seconds", { peer, sketch });
      expect(["us", "ap"].map((peer) => sum("sketchd_peer_reachable", { peer }))).toEqual([1, 0]);
      expect(sum("sketchd_peer_mismatches", { peer: "us" })).toBe(1);
      expect(peerLag("us", "visitors")).toBeLessThan(3);
      expect(peerLag("us", "seen")).toBeGreaterThan(3);
      expect(peerLag("ap", "visitors")).toBeGreaterThan(3);
      expect(Math.max(...values("sketchd_dedupe_lag_seconds", { dedupe: "well" }))).toBeLessThan(1.5);
      expect(Math.min(...values("sketchd_dedupe_lag_seconds", { dedupe: "stuck" }))).toBeGreaterThan(3);
    });
    expect((await scrape(us)).values("sketchd_catching_up")).toEqual([0]);
  });

  test("every metric and label of the dashboard and the alerts has a sample", async () => {
    const { samples } = await scrape(eu);
    const queries = [...DASHBOARD_QUERIES, ...ALERTS.map(({ expr }) => expr)];
    const names = new Set(samples.map(({ name }) => name));
    expect(queries.filter((query) => metricsIn(query).length === 0)).toEqual([]);
    expect(queries.flatMap(metricsIn).filter((name) => !names.has(name))).toEqual([]);

    const unknownLabels = queries.flatMap((query) => {
      const named = metricsIn(query);
      const own = samples.flatMap(({ name, labels }) => (named.includes(name) ? Object.keys(labels) : []));
      const known = new Set([...own, "namespace", "job", "instance"]);
      return labelsIn(query).flatMap((label) => (known.has(label) ? [] : `${label} in ${query}`));
    });
    expect(unknownLabels).toEqual([]);
  });

  test("promtool finds no problem in sketchd's own metrics, and the manual lists just those", async () => {
    const text = (await scrape(eu)).text + (await (await fetch(`${eu.url}/v1/metrics`)).text());
    const own = text.match(/^(# \w+ )?sketchd_.*\n/gm)!.join("");
    expect(promtool(["check", "metrics"], own)).toEqual({ status: 0, output: "" });
    const listed = read("docs/reference/metrics.md").match(/(?<=^\| `)sketchd_\w+/gm);
    expect(new Set(listed)).toEqual(new Set(own.match(/(?<=^# TYPE )\w+/gm)));
  });

  test("events behind an open transaction show as lag, and freshness falls behind", async () => {
    const producer = topics.kafka.producer({
      transactionalId: uniqueName("open"),
      createPartitioner: Partitioners.DefaultPartitioner,
    });
    await producer.connect();
    try {
      const transaction = await until(() => producer.transaction(), "a transaction");
      await transaction.send({ topic, messages: asMessages([1, 2, 3, 4, 5].map((id) => ({ id }))) });
      await eventually(eu, ({ sum, values }) => {
        expect(values("sketchd_lag_offsets")).toEqual([5, 5]);
        expect(sum("sketchd_dedupe_lag_offsets", { dedupe: "well", region: "eu" })).toBe(5);
        expect(sum("sketchd_freshness_seconds", { sketch: "seen" })).toBeGreaterThan(1.5);
      });
      await transaction.abort();
    } finally {
      await producer.disconnect();
    }
    await eventually(eu, ({ sum, values }) => {
      expect(values("sketchd_lag_offsets")).toEqual([0, 0]);
      expect(sum("sketchd_dedupe_lag_offsets", { dedupe: "well" })).toBe(0);
      expect(sum("sketchd_freshness_seconds", { sketch: "seen" })).toBeLessThan(1);
    });
  });

  test("offsets that Kafka deleted unread show, with the time", async () => {
    expect((await scrape(eu)).values("sketchd_gap_timestamp_seconds")).toEqual([0, 0]);
    const before = Date.now();
    process.kill(eu.pid, "SIGSTOP");
    try {
      // A pending fetch gets the first of these events, so send many.
      for (let id = 0; id < 10; id++) await topics.send(topic, asMessages([{ id }]));
      await topics.admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: "-1" }] });
    } finally {
      process.kill(eu.pid, "SIGCONT");
    }
    await eventually(eu, async ({ sum }) => {
      const { gap } = (await api.status()).sketches.seen;
      expect(gap.offsets).toBeGreaterThan(0);
      expect(sum("sketchd_gap_offsets", { sketch: "seen" })).toBe(gap.offsets);
      expect(sum("sketchd_gap_timestamp_seconds", { sketch: "seen" })).toBeGreaterThan(before / 1000);
      expect(sum("sketchd_gap_timestamp_seconds", { sketch: "seen" })).toBeLessThan(Date.now() / 1000);
      expect(sum("sketchd_gaps", { sketch: "seen" })).toBe(1);
    });
  });

  test("a shard that moves takes its series along", async () => {
    const other = await start("serve", config);
    const names = [
      ...["serving", "checkpoint_age_seconds", "unsaved_deltas", "memory_bytes"].map((name) => [
        `shard_${name}`,
        {},
      ]),
      ...["lag_seconds", "expiry_lag_seconds"].map((name) => [`dedupe_${name}`, { dedupe: "well" }]),
    ];
    await eventually(eu, async (here) => {
      const there = await scrape(other);
      for (const [name, labels] of names) {
        const shards = [here, there].map(({ series }) =>
          series(`sketchd_${name}`, labels).map((each) => each.labels.shard),
        );
        expect([name, shards.sort()]).toEqual([name, [["0"], ["1"]]]);
      }
    });
  });
});
