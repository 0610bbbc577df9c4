// Input that is legal, but large, slow or plentiful, against processes with a small `--memory`.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { Agent, request } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { json, text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import {
  apiAt,
  asMessages,
  describeWith,
  peakMib,
  runSketchd,
  sharedKafka,
  startSketchd,
  tempDir,
  uniqueName,
  until,
  withScope,
} from "../support/index.ts";

const MiB = 2 ** 20;
/** This leaves less for posts than the largest body takes. */
const MEMORY_MIB = 448;
const WORKER_MIB = 192;
const NDJSON = "application/x-ndjson";

const range = (length, from = 0) => Array.from({ length }, (_, index) => from + index);
const ndjson = (events) => events.map((event) => `${JSON.stringify(event)}\n`).join("");
/** Events with three arrays of 46, so that each has 97,336 groups. */
const cubes = (count) => range(count).map((id) => ({ id, a: range(46), b: range(46), c: range(46) }));
const groupOf = (value) => `where.a=${value}&where.b=${value}&where.c=${value}`;
const cube = { source: "events", type: "hll", key: "id", by: ["a", "b", "c"] };
const ids = { source: "events", type: "bitmap", key: "id", by: "case" };

function expectWithinBudget(server, mib = MEMORY_MIB) {
  expect(peakMib(server.pid)).toBeLessThan(1.2 * mib);
}

/** Opens a post, whose body the caller writes to `sending`. */
function open(url, { path = "/v1/sources/events/events", headers = {}, agent = false } = {}) {
  const sending = request(url + path, {
    method: "POST",
    agent,
    headers: { "content-type": NDJSON, ...headers },
  });
  const answer = once(sending, "response").then(async ([response]) => ({
    ...(await json(response)),
    status: response.statusCode,
  }));
  sending.on("error", () => {});
  return { sending, answer };
}

function send(url, body, options) {
  const { sending, answer } = open(url, options);
  sending.end(body);
  return answer;
}

describe("a server with a small budget", () => {
  let server, api, redisPort;
  const counted = async (name) => (await api.count("ids", `where.case=${name}`)).count;

  beforeAll(async () => {
    server = await startSketchd("serve", {
      config: { sources: { events: {} }, sketches: { cube, ids } },
      args: ["--memory", `${MEMORY_MIB}MB`, "--redis-port", "0"],
    });
    api = apiAt(server.url);
    ({ redisPort } = server.logs.find(({ msg }) => msg === "listening"));
  });
  afterEach(() => expectWithinBudget(server));
  afterAll(() => server.stop());

  test("refuses 540 events with three arrays of 46, and changes nothing", async () => {
    // The light events alone take several rounds.
    const light = range(100_000).map((id) => ({ id, case: "refused", a: id }));
    for (const events of [cubes(540), [...light, ...cubes(540)]]) {
      expect(await send(server.url, ndjson(events))).toMatchObject({
        status: 413,
        detail: expect.stringContaining("10000000 combinations"),
      });
    }
    expect([(await api.count("cube")).count, (await api.count("ids")).count]).toEqual([0, 0]);
  });

  test("answers others while it folds a post of such events, and counts each event once", async () => {
    const finished = [];
    const heavy = send(server.url, ndjson(cubes(4))).finally(() => finished.push("heavy"));
    await until(async () => (await api.count("cube", groupOf(0))).count > 0, "the post's first write");
    await Promise.all([fetch(`${server.url}/healthz`), api.post("events", [{ id: 1, case: "meanwhile" }])]);
    finished.push("others");

    expect(await heavy).toMatchObject({ accepted: 4, sketches: { cube: { added: 4 }, ids: { added: 4 } } });
    expect(finished).toEqual(["others", "heavy"]);
    for (const value of [0, 23, 45]) expect((await api.count("cube", groupOf(value))).count).toBe(4);
    expect(await counted("meanwhile")).toBe(1);
  });

  test("takes a file from `sketchd ingest` in smaller posts, if its arrays multiply too much for one", async () => {
    const file = join(tempDir(), "events.ndjson");
    const events = range(104).map(() => ({ id: range(200), a: range(500), b: "file" }));
    writeFileSync(file, `${ndjson(events)}not JSON\n`);
    const { stdout } = await runSketchd(["ingest", "events", file, "--url", server.url, "--json"]);
    expect(JSON.parse(stdout)).toMatchObject({ accepted: 104, rejected: 1, errors: [{ line: 105 }] });
  });

  test("serves small and large posts while 200 others send a line now and then", async () => {
    const slow = range(200).map((id) => {
      const headers = id % 2 ? {} : { "content-length": 24 * MiB };
      const post = open(server.url, { headers: { ...headers, expect: "100-continue" } });
      return { ...post, isChunked: id % 2 === 1, begun: once(post.sending, "continue") };
    });
    await Promise.all(slow.map(({ begun }) => begun));
    for (const round of range(2)) {
      slow.forEach(({ sending }, id) => sending.write(ndjson([{ id: 2 * id + round, case: "slow" }])));
      const events = [{ id: round, case: "between", pad: "x".repeat(round * 4 * MiB) }];
      expect((await api.post("events", events)).accepted).toBe(1);
    }
    for (const { sending, isChunked } of slow) sending[isChunked ? "end" : "destroy"]();
    await Promise.allSettled(slow.map(({ answer }) => answer));
    expect([await counted("between"), await counted("slow")]).toEqual([2, 200]);
  });

  test("drops a sender that has stalled with memory which others wait for", async () => {
    const line = (id, name) => ndjson([{ id, case: name, pad: "x".repeat(12 * MiB) }]);
    const stalled = open(server.url);
    // The socket's buffers hold far less than this, so the server has read most of it.
    await new Promise((resolve) => stalled.sending.write(line(1, "stalled") + line(2, "stalled"), resolve));
    const large = send(server.url, line(1, "patient"));
    expect((await api.post("events", [{ id: 2, case: "patient" }])).accepted).toBe(1);
    expect(await stalled.answer).toMatchObject({
      status: 503,
      detail: expect.stringContaining("hardly grew"),
    });
    stalled.sending.destroy();
    expect((await large).accepted).toBe(1);
    expect([await counted("stalled"), await counted("patient")]).toEqual([0, 2]);
  });

  test("takes 2,000 small posts and 600 MiB of large ones at once, plain and gzipped", async () => {
    const pad = ndjson([{ pad: "x".repeat(MiB / 16) }]).repeat(16 * 6);
    const [plain, packed] = [Buffer.from(pad), gzipSync(pad)];
    const answers = range(2100).map((id) => {
      const line = ndjson([{ id, case: "burst" }]);
      if (id >= 100) return send(server.url, line);
      const { sending, answer } = open(server.url, { headers: id % 2 ? { "content-encoding": "gzip" } : {} });
      sending.write(id % 2 ? packed : plain);
      sending.end(id % 2 ? gzipSync(line) : line);
      return answer;
    });
    expect((await Promise.all(answers)).filter(({ status }) => status !== 200)).toEqual([]);
    expect(await counted("burst")).toBe(2100);
  });

  test("refuses what could never fit, and names --memory", async () => {
    const huge = Buffer.alloc(32 * MiB, "\n");
    const lookup = { path: "/v1/sketches/ids/contains", headers: { "content-type": "application/json" } };
    for (const [body, options] of [
      [huge, {}],
      [gzipSync(huge), { headers: { "content-encoding": "gzip" } }],
      [`{"keys":[${"[],".repeat(400_000)}1]}`, lookup],
    ]) {
      const agent = new Agent({ keepAlive: true });
      expect(await send(server.url, body, { ...options, agent })).toMatchObject({
        status: 413,
        detail: expect.stringContaining(`--memory ${MEMORY_MIB}MB`),
      });
      agent.destroy();
    }
  });

  test("bounds the MULTI queues and the unread replies of Redis clients", async () => {
    const command = (...words) =>
      `*${words.length}\r\n${words.map((word) => `$${`${word}`.length}\r\n${word}\r\n`).join("")}`;
    const dial = (commands) => connect(redisPort, "127.0.0.1").end(commands);
    const many = command("PFADD", "many", ...range(100_000));
    expect(await text(dial(`MULTI\r\n${many.repeat(3)}EXEC\r\nEXISTS many\r\n${many}`))).toMatch(
      /-ERR the MULTI needs over \d+ MiB.*--memory.*\r\n(\+QUEUED\r\n)?-EXECABORT.*\r\n:0\r\n:1\r\n$/,
    );

    // Like redis-py, each client sends its whole pipeline before it reads.
    const pipeline = Buffer.from(`MULTI\r\n${command("ECHO", "x".repeat(MiB)).repeat(6)}EXEC\r\n`);
    const received = range(100).map(async () => {
      const client = dial(pipeline);
      await once(client, "finish");
      return client.reduce((sum, chunk) => sum + chunk.length, 0);
    });
    const replyBytes = "+OK\r\n*6\r\n".length + 6 * (`+QUEUED\r\n$${MiB}\r\n\r\n`.length + MiB);
    expect(await Promise.all(received)).toEqual(received.map(() => replyBytes));
  });
});

describe("requests that are near several limits at once", () => {
  const FIELDS = ["a", "b", "c"];
  const HOUR_MS = 3_600_000;
  const sketchShape = fc.record({
    type: fc.constantFrom("hll", "bloom", "bitmap"),
    by: fc.subarray(FIELDS),
    window: fc.constantFrom(undefined, "1s", "1h"),
  });
  const postShape = fc.record({
    events: fc.constantFrom(1, 30, 3000),
    keys: fc.constantFrom(1, 40, 2500, 100_001),
    lengths: fc.tuple(...FIELDS.map(() => fc.constantFrom(1, 1, 6, 46))),
    valueBytes: fc.constantFrom(1, 1, 2730, 4097),
    depth: fc.constantFrom(1, 1, 127, 128),
    padBytes: fc.constantFrom(0, 0, 7 * MiB, 33 * MiB),
    format: fc.constantFrom("ndjson", "json"),
    isGzipped: fc.boolean(),
    lookupKeys: fc.constantFrom(1, 100_000, 100_001),
  });
  // One source for each drawn list of sketches, since starting a server takes longer than a post does.
  const counts = [1, 3, 32];
  const sources = counts.map((count, seed) => fc.sample(sketchShape, { seed, numRuns: count }));

  /** What the documented limits make of an event of this shape: its keys times groups, or 0 for a `badKey`. */
  function combinationsOf({ by }, { keys, lengths, valueBytes }) {
    const groups = by.reduce((product, name) => product * lengths[FIELDS.indexOf(name)], 1);
    const groupBytes = by.length * (valueBytes + 2);
    const isLegal = keys * groups <= 100_000 && groupBytes <= 8192 && groups * groupBytes <= 16 * MiB;
    return isLegal ? keys * groups : 0;
  }
  const isProduct = ({ by }, { keys, lengths }) =>
    [keys, ...by.map((name) => lengths[FIELDS.indexOf(name)])].filter((length) => length > 1).length > 1;
  const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

  /** The cost to the test's time of making the post, and of merging it unless it is refused. */
  function isAffordable([source, post]) {
    const { events, keys, lengths, valueBytes } = post;
    const work = (sketch) => events * combinationsOf(sketch, post);
    const cellBytes = (sketch) => (work(sketch) / keys) * (200 + sketch.by.length * valueBytes);
    const isRefused = sum(sources[source].filter((each) => isProduct(each, post)).map(work)) > 10e6;
    const isSmall = events * (8 * keys + sum(lengths) * (valueBytes + 5)) < 4e6;
    return (
      isSmall && (isRefused || sum(sources[source].map((each) => 10 * work(each) + cellBytes(each))) < 8e6)
    );
  }

  test("are answered rightly, or refused with nothing changed, within the budget", async () => {
    const sketches = sources.flatMap((shapes, source) =>
      shapes.map(({ by, ...shape }, index) => [
        `s${source}_${index}`,
        { ...shape, retain: shape.window && "3h", source: `s${source}`, key: "id", by: ["run", ...by] },
      ]),
    );
    const server = await startSketchd("serve", {
      config: {
        sources: Object.fromEntries(sources.map((_, source) => [`s${source}`, { time: "ts" }])),
        sketches: Object.fromEntries(sketches),
      },
      args: ["--memory", `${MEMORY_MIB}MB`],
    });
    const api = apiAt(server.url);
    const start = Date.now() - 2 * HOUR_MS;
    const seen = new Set();
    let runs = 0;

    async function check([source, post]) {
      const { events, keys, lengths, valueBytes, depth, padBytes, format, isGzipped, lookupKeys } = post;
      const run = String(runs++);
      const valueOf = (index) => `${index}`.padStart(2, "0") + "v".repeat(valueBytes);
      const arrays = Object.fromEntries(FIELDS.map((name, at) => [name, range(lengths[at]).map(valueOf)]));
      const deep = JSON.parse("[".repeat(depth) + "]".repeat(depth));
      const lines = range(events).map((n) =>
        JSON.stringify({ run, ts: start + 1000 * n, id: range(keys, n * keys), ...arrays, deep }),
      );
      const padding = " ".repeat(padBytes);
      const body = format === "json" ? `[${lines.join(",")}]${padding}` : `${lines.join("\n")}\n${padding}`;
      const answer = await fetch(`${server.url}/v1/sources/s${source}/events`, {
        method: "POST",
        headers: {
          "content-type": format === "json" ? "application/json" : NDJSON,
          "content-encoding": isGzipped ? "gzip" : "identity",
        },
        body: isGzipped ? gzipSync(body, { level: 1 }) : body,
      }).then((response) => response.json());

      const shapes = sources[source];
      const valid = depth < 128 ? events : 0;
      const products =
        valid * sum(shapes.map((each) => (isProduct(each, post) ? combinationsOf(each, post) : 0)));
      const refusal = padBytes > 32 * MiB ? /32 MiB|--memory/ : products > 10e6 ? /combinations/ : undefined;
      if (refusal) expect(answer).toMatchObject({ status: 413, detail: expect.stringMatching(refusal) });
      else expect(answer).toMatchObject({ accepted: valid, rejected: events - valid });
      seen.add(refusal?.source ?? (valid ? "accepted" : "rejected"));

      for (const [index, shape] of shapes.entries()) {
        const name = `s${source}_${index}`;
        const added = !refusal && combinationsOf(shape, post) > 0 ? valid : 0;
        if (!refusal) expect(answer.sketches[name]).toMatchObject({ added, badKey: valid - added });
        if (index % 8 > 2) continue;
        // An event's last group is the one that is folded last.
        const where = { run, ...Object.fromEntries(shape.by.map((field) => [field, arrays[field].at(-1)])) };
        if (shape.by.length * valueBytes > 8192) continue;
        if (shape.type === "bloom") {
          const { present } = await api.contains(name, [0, events * keys - 1], where);
          expect(present).toEqual([added > 0, added > 0]);
          continue;
        }
        const query = Object.entries(where).map(([field, value]) => `where.${field}=${value}`);
        const { count } = await api.count(name, query.join("&"));
        expect(Math.abs(count - added * keys)).toBeLessThanOrEqual(
          shape.type === "hll" ? 0.05 * added * keys : 0,
        );
      }

      const bitmap = shapes.findIndex(({ type }) => type === "bitmap");
      if (bitmap < 0) return;
      const lookup = api.contains(`s${source}_${bitmap}`, range(lookupKeys), { run });
      if (lookupKeys > 100_000) return expect(lookup).rejects.toThrow("100000 keys");
      const stored = !refusal && combinationsOf(shapes[bitmap], post) > 0 ? valid * keys : 0;
      expect((await lookup).present.filter(Boolean)).toHaveLength(Math.min(stored, lookupKeys));
    }

    try {
      const requests = fc.tuple(fc.nat(counts.length - 1), postShape).filter(isAffordable);
      await fc.assert(fc.asyncProperty(requests, check), { seed: 1, numRuns: 20, endOnFailure: true });
      expect(seen.size).toBe(4);
      expectWithinBudget(server);
    } finally {
      await server.stop();
    }
  });
});

describeWith(["kafka"], "on Kafka", () => {
  async function setUp(scope) {
    const topics = await scope.connect();
    const topic = await topics.create(1);
    const kafka = { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 2 };
    const config = { kafka, sources: { events: { topic } }, sketches: { cube, ids } };
    const start = (role, mib) => scope.start(role, { config, args: ["--memory", `${mib}MB`] });
    return { start, produce: (events) => topics.send(topic, asMessages(events)) };
  }

  test.concurrent("a worker folds one batch of such events within its budget, and keeps its session", () =>
    withScope(async (scope) => {
      const { start, produce } = await setUp(scope);
      const [worker, merger, query] = await Promise.all([
        start("worker", WORKER_MIB),
        start("merger", MEMORY_MIB),
        start("query", MEMORY_MIB),
      ]);
      const api = apiAt(query.url);
      await produce(cubes(5));
      await api.caughtUp(120_000);

      for (const value of [0, 45]) expect((await api.count("cube", groupOf(value))).count).toBe(5);
      expect((await api.status()).sketches.cube.added).toBe(5);
      expect(worker.logs.filter(({ msg }) => msg === "released the partition")).toEqual([]);
      expectWithinBudget(worker, WORKER_MIB);
      expectWithinBudget(merger);
    }),
  );

  test.concurrent("two servers whose posts fill their quotas write to each other's shards", () =>
    withScope(async (scope) => {
      const { start } = await setUp(scope);
      const servers = await Promise.all([start("serve", MEMORY_MIB), start("serve", MEMORY_MIB)]);
      const apis = servers.map(({ url }) => apiAt(url));
      const owners = async () => (await apis[0].status()).shards.map(({ owner }) => owner);
      const isShared = async () =>
        (await owners()).sort().join() ===
        servers
          .map(({ url }) => url)
          .sort()
          .join();
      await until(isShared, "a shard on each server");
      await apis[0].caughtUp();

      // Long group names make large deltas of few cells.
      const posts = range(40).map((id) => {
        const events = range(150).map((group) => ({ id, case: `${group}`.padEnd(8000, "x") }));
        return apis[id % 2].post("events", events);
      });
      await Promise.all(posts);
      expect((await apis[1].count("ids", "by=case")).rows.map(({ count }) => count)).toEqual(
        Array(150).fill(40),
      );
      for (const server of servers) expectWithinBudget(server);
    }),
  );
});
