import { gzipSync } from "node:zlib";
import { z } from "zod";
import { describeWith, sharedKafka, uniqueName, until } from "../support/index.ts";
import { startSketchd } from "../support/sketchd.ts";

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
const MARCH = Date.parse("2024-03-01T00:00:00Z");
const iso = (time) => new Date(time).toISOString();

const config = {
  sources: {
    clicks: { time: "ts" },
    times: { time: "ts" },
    recent: { time: "ts" },
    orders: {},
    posts: {},
    wide: {},
  },
  sketches: {
    visitors: { source: "clicks", type: "hll", key: "user", by: ["page", "country"], window: "1h" },
    everyone: { source: "clicks", type: "hll", key: "user" },
    times: { source: "times", type: "hll", key: "user", by: ["case"], window: "1h" },
    recent: { source: "recent", type: "hll", key: "user", window: "1h", retain: "3d" },
    recentSeen: { source: "recent", type: "bloom", key: "user", window: "1h", retain: "3d", capacity: 1000 },
    fleeting: { source: "recent", type: "bloom", key: "user", window: "1s", retain: "2s", capacity: 1000 },
    ids: { source: "orders", type: "bloom", key: "id", errorRate: 1e-6, capacity: 10_000 },
    perShop: { source: "orders", type: "bloom", key: "id", by: ["shop"], errorRate: 1e-6, capacity: 10_000 },
    pairs: { source: "orders", type: "bloom", key: ["shop", "id"], errorRate: 1e-6, capacity: 10_000 },
    posts: { source: "posts", type: "hll", key: "user", by: ["case"], where: { bot: { exists: false } } },
    misspelt: { source: "posts", type: "hll", key: "usr" },
    wide: { source: "wide", type: "hll", key: "user", by: ["page", "side"] },
  },
};

// Few enough users that every count is exact. Nothing happens on 5 March, and /rare is seen on two days.
const clicks = Array.from({ length: 1500 }, (_, index) => ({
  ts: MARCH + ((index * 7919) % (14 * 24 * 60)) * 60_000,
  user: `u${(index * index) % 251}`,
  page: ["/a", "/a", "/a", "/b", "/b", "/c,d", "__proto__"][index % 7],
  country: ["DE", "US", "US", "IN", null][index % 5],
}))
  .filter(({ ts }) => !iso(ts).startsWith("2024-03-05"))
  .concat([2, 6].map((day) => ({ ts: MARCH + day * DAY, user: "rare", page: "/rare", country: "DE" })));

const distinct = (wanted = () => true) => new Set(clicks.filter(wanted).map(({ user }) => user)).size;
const between = (from, to) => (click) => click.ts >= from && click.ts < to;
const ndjson = (events) =>
  events.map((event) => (typeof event === "string" ? event : JSON.stringify(event))).join("\n");

describe("standalone", () => apiSuite(() => config));

describeWith(["kafka"], "over five shards", () =>
  apiSuite(() => ({ ...config, kafka: { ...sharedKafka(), prefix: uniqueName("api"), shards: 5 } })),
);

function apiSuite(configure) {
  let server;
  let openApi;

  const send = (path, type, body, headers = {}) =>
    fetch(server.url + path, {
      method: "POST",
      body,
      duplex: "half",
      headers: { "content-type": type, ...headers },
    });
  const get = (path) => fetch(server.url + path);
  const postRaw = (source, body, headers) =>
    send(`/v1/sources/${source}/events`, "application/x-ndjson", body, headers);
  const post = (source, events) => answerOf(postRaw(source, ndjson(events)));
  const count = (sketch, query = "") => answerOf(get(`/v1/sketches/${sketch}/count?${query}`));
  const stream = (sketch, query, accept) =>
    fetch(`${server.url}/v1/sketches/${sketch}/count?${query}`, { headers: { accept } });
  const contains = (sketch, query) => answerOf(get(`/v1/sketches/${sketch}/contains?${query}`));
  const containsRaw = (sketch, text) => send(`/v1/sketches/${sketch}/contains`, "application/json", text);
  const merge = (sketch, query, bytes) =>
    send(`/v1/sketches/${sketch}/merge?${query}`, "application/octet-stream", bytes);
  const exported = async (query) => Buffer.from(await (await get(`/v1/sketches/${query}`)).arrayBuffer());

  /** Expects a 200 whose body matches the schema in the OpenAPI document. */
  async function answerOf(pending) {
    const response = await pending;
    const answer = await response.json();
    expect({ status: response.status, detail: answer.detail }).toEqual({ status: 200 });
    const { pathname } = new URL(response.url);
    const [, operations] = Object.entries(openApi.paths).find(([path]) =>
      new RegExp(`^${path.replace(/\{\w+\}/, "[^/]+")}$`).test(pathname),
    );
    z.fromJSONSchema(Object.values(operations)[0].responses[200].content["application/json"].schema).parse(
      answer,
    );
    return answer;
  }

  async function expectProblem(pending, status, code, detail) {
    const response = await pending;
    expect(await response.json()).toMatchObject({ status, code, detail: expect.stringContaining(detail) });
    expect(response.status).toBe(status);
    expect(response.headers.get("content-type")).toContain("application/problem+json");
  }

  beforeAll(async () => {
    server = await startSketchd("serve", { config: configure() });
    openApi = await (await get("/openapi.json")).json();
    await post("clicks", clicks);
  });
  afterAll(() => server?.stop());

  describe("count", () => {
    test("covers everything that was acknowledged before", async () => {
      const asked = Date.now();
      const answer = await count("visitors");
      expect(answer).toMatchObject({ count: distinct(), exact: false, complete: true, from: null, to: null });
      expect(answer).not.toHaveProperty("rows");
      expect(answer.lower).toBeLessThanOrEqual(answer.count);
      expect(answer.upper).toBeGreaterThanOrEqual(answer.count);
      expect(Date.parse(answer.asOf)).toBeGreaterThan(asked - 60_000);
      expect((await count("everyone", "maxLag=1m")).count).toBe(distinct());
    });

    test.each([
      ["where.page=/b", ({ page }) => page === "/b"],
      ["where.page=/c,d&where.country=IN", ({ page, country }) => page === "/c,d" && country === "IN"],
      ["where.page=/rare&where.page=__proto__", ({ page }) => page === "/rare" || page === "__proto__"],
      ["where=page=/rare&where.page=/b&where=page=a=b", ({ page }) => page === "/rare" || page === "/b"],
      ["where.page=/b&missing=country", ({ page, country }) => page === "/b" && country === null],
      [
        "where.page=/b&where.country=DE&missing=country",
        ({ page, country }) => page === "/b" && [null, "DE"].includes(country),
      ],
    ])("%s", async (query, wanted) => {
      expect((await count("visitors", query)).count).toBe(distinct(wanted));
    });

    test("widens its range to whole windows, and says so", async () => {
      const [from, to] = [MARCH + 10 * HOUR, MARCH + 15 * HOUR];
      expect(await count("visitors", `from=2024-03-01T10:30Z&to=${to - HOUR + 1}`)).toMatchObject({
        count: distinct(between(from, to)),
        from: iso(from),
        to: iso(to),
      });
    });

    test.each([
      "where.page=/nowhere",
      "from=2020-01-01&to=2020-02-01",
      "from=2024-03-01T10:30&to=2024-03-01T10:30",
    ])("%s is exactly 0", async (query) => {
      const answer = await count("visitors", `${query}&by=page`);
      expect(answer).toMatchObject({ count: 0, lower: 0, upper: 0, exact: true, rows: [] });
    });

    test.each([[["page"]], [["country"]], [["country", "page"]]])(
      "by %j ranks every group",
      async (fields) => {
        const query = fields.map((field) => `by=${field}`).join("&");
        const { rows, count: total } = await count("visitors", query);
        const groups = new Set(clicks.map((click) => JSON.stringify(fields.map((field) => click[field]))));
        expect(rows).toHaveLength(groups.size);
        expect(rows.map((row) => row.count)).toEqual(
          rows.map(({ group }) =>
            distinct((click) => fields.every((field) => click[field] === group[field])),
          ),
        );
        expect(rows).toEqual(rows.toSorted((a, b) => b.count - a.count));
        expect(total).toBe(distinct());
        expect(await count("visitors", `${query}&top=2`)).toMatchObject({
          count: total,
          rows: rows.slice(0, 2),
        });
      },
    );

    test("steps run from the first event to the last, with zeros between", async () => {
      const { rows } = await count("visitors", "step=1d&where.page=/rare");
      expect(rows.map(({ start, count }) => [start, count])).toEqual(
        [1, 0, 0, 0, 1].map((count, day) => [iso(MARCH + (2 + day) * DAY), count]),
      );
    });

    test("days follow daylight saving, and those at the edges are clipped", async () => {
      const { rows } = await count(
        "visitors",
        "step=1d&tz=America/New_York&from=2024-03-09T20:00Z&to=2024-03-11T09:00Z",
      );
      const starts = ["2024-03-09T05:00Z", "2024-03-10T05:00Z", "2024-03-11T04:00Z"].map(Date.parse);
      const edges = [Date.parse("2024-03-09T20:00Z"), starts[1], starts[2], Date.parse("2024-03-11T09:00Z")];
      expect(rows).toMatchObject(
        starts.map((start, day) => ({
          start: iso(start),
          count: distinct(between(edges[day], edges[day + 1])),
        })),
      );
      expect(rows.map(({ partial }) => partial)).toEqual([true, undefined, true]);
    });

    test("dates with no offset are in tz, so they give one whole day", async () => {
      const [from, to] = ["2024-03-07T05:00Z", "2024-03-08T05:00Z"].map(Date.parse);
      const answer = await count("visitors", "from=2024-03-07&to=2024-03-08&step=1d&tz=America/New_York");
      const users = distinct(between(from, to));
      expect(answer).toMatchObject({ from: iso(from), to: iso(to), complete: true });
      expect(answer.rows).toEqual([{ start: iso(from), count: users, lower: users, upper: users }]);
    });

    test("a step that has not ended is partial, and one that only the data limits is not", async () => {
      const next = (Math.floor(Date.now() / DAY) + 1) * DAY;
      const { rows } = await count("recent", `step=1d&from=${next - 2 * DAY}&to=${next + DAY}`);
      expect([rows[0].partial, rows[2].partial]).toEqual([undefined, true]);
      const open = await count("visitors", "step=1d&where.page=/rare");
      expect(open.rows.filter(({ partial }) => partial)).toEqual([]);
    });

    test("by and step give each group each step, and top the largest of each step", async () => {
      const { rows } = await count("visitors", "step=1d&by=page");
      expect(rows).toHaveLength(14 * 5);
      for (const { group, start, count } of rows) {
        const thatDay = between(Date.parse(start), Date.parse(start) + DAY);
        expect(count).toBe(distinct((click) => click.page === group.page && thatDay(click)));
      }
      const top = await count("visitors", "step=1d&by=page&top=2");
      expect(top.rows).toEqual(rows.filter((_, index) => index % 5 < 2));
    });

    test("rolling rows look back before from, and the total doesn't", async () => {
      const [from, to] = [MARCH + 4 * DAY, MARCH + 9 * DAY];
      const answer = await count("visitors", `step=1d&rolling=3d&by=country&from=${from}&to=${to}`);
      expect(answer.count).toBe(distinct(between(from, to)));
      expect(answer.rows).toHaveLength(5 * 4);
      for (const { group, start, count } of answer.rows) {
        const threeDays = between(Date.parse(start) - 2 * DAY, Date.parse(start) + DAY);
        expect(count).toBe(distinct((click) => click.country === group.country && threeDays(click)));
      }
    });

    test("stops at what is retained", async () => {
      const asked = Date.now();
      const events = [1, 60, 100].map((hours) => ({ ts: asked - hours * HOUR, user: `${hours} hours ago` }));
      expect((await post("recent", events)).sketches.recent).toMatchObject({ added: 2, expired: 1 });
      const answer = await count("recent", "from=-30d&to=now&step=1h&rolling=1d");
      expect(answer).toMatchObject({
        count: 2,
        complete: false,
        gaps: [{ to: answer.from, cause: "expired" }],
      });
      expect(await count("recent")).toMatchObject({ count: 2, complete: true });
      expect(Date.parse(answer.from)).toBeGreaterThan(asked - 3 * DAY - HOUR);
      expect(Date.parse(answer.rows[0].start)).toBe(Date.parse(answer.from) + 23 * HOUR);
      expect((await contains("recentSeen", "key=1 hours ago&key=60 hours ago&from=-1d")).present).toEqual([
        true,
        false,
      ]);
    });

    test("a range wholly older than retain is refused, unless a partial answer will do", async () => {
      const old = { from: "-10d", to: "-9d" };
      const json = (path, body) => send(path, "application/json", JSON.stringify(body));
      const query = (more) => new URLSearchParams({ ...old, ...more });
      const sets = [{ sketch: "recent" }, { sketch: "recent", ...old }];
      const questions = [
        (more) => get(`/v1/sketches/recent/count?${query(more)}`),
        (more) => get(`/v1/sketches/recentSeen/contains?key=a&${query(more)}`),
        (more) => json("/v1/sketches/recentSeen/contains", { keys: ["a"], ...old, ...more }),
        (more) => json("/v1/compare", { op: "intersect", sets, ...more }),
      ];
      for (const ask of questions) {
        await expectProblem(ask(), 409, "incomplete", "retains nothing of that range");
        const answer = await answerOf(ask({ partial: true }));
        expect(answer).toMatchObject({ complete: false, gaps: [{ cause: "expired" }] });
        expect(answer.exact).not.toBe(true);
      }
      const path = "/v1/sketches/recent/export?format=redis";
      await expectProblem(get(`${path}&${query()}`), 409, "incomplete", "partial=true");
      const { headers } = await get(`${path}&${query({ partial: true })}`);
      expect(headers.get("sketchd-complete")).toBe("false");
      expect(JSON.parse(headers.get("sketchd-gaps"))).toMatchObject([{ cause: "expired" }]);
      expect((await get(path)).headers.get("sketchd-complete")).toBe("true");
    });

    test("over 10,000 rows is an error, never a truncated answer", async () => {
      await post(
        "wide",
        Array.from({ length: 10_001 }, (_, page) => ({ user: "u", page, side: "left" })),
      );
      for (const query of ["by=page", "by=page&by=side"]) {
        await expectProblem(get(`/v1/sketches/wide/count?${query}`), 400, "bad_request", "10000 rows");
        expect((await count("wide", `${query}&top=3`)).rows.map(({ group }) => group.page)).toEqual([
          "0",
          "1",
          "10",
        ]);
        await expectProblem(get(`/v1/sketches/wide/count?${query}`), 400, "bad_request", "Accept: text/csv");
        expect((await count("wide", `${query}&min=2`)).rows).toEqual([]);
        expect((await (await stream("wide", query, "text/csv")).text()).split("\n")).toHaveLength(10_003);
      }
    });

    test.each([
      "by=page&by=country",
      "by=country&step=1d&tz=Europe/Berlin",
      "by=country&by=page&min=20",
      "by=page&step=1d&rolling=1mo&top=2",
      "step=1h&from=2024-03-04&to=2024-03-07",
    ])("the stream of %s has the rows of the JSON answer", async (query) => {
      const { rows } = await count("visitors", query);
      const response = await stream("visitors", query, "application/x-ndjson");
      expect(Object.fromEntries(response.headers)).toMatchObject({
        "content-type": "application/x-ndjson; charset=utf-8",
        "sketchd-complete": "true",
        "sketchd-as-of": expect.stringMatching(/Z$/),
        vary: "accept",
      });
      expect(rows.length).toBeGreaterThan(5);
      expect((await response.text()).trimEnd().split("\n").sort()).toEqual(
        rows.map((row) => JSON.stringify(row)).sort(),
      );
    });

    test("a stream's errors before its first row are problems, and its headers have its gaps", async () => {
      const gone = "from=2020-01-01&to=2020-01-02";
      await expectProblem(stream("recent", gone, "text/csv"), 409, "incomplete", "partial=true");
      await expectProblem(stream("visitors", "by=colour", "text/csv"), 400, "bad_request", "colour");
      await expectProblem(stream("visitors", "min=2", "text/csv"), 400, "bad_request", "needs by or step");
      await expectProblem(stream("ids", "", "text/csv"), 400, "bad_request", "can't count");
      const partial = await stream("recent", `${gone}&partial=true`, "text/csv");
      expect(partial.headers.get("sketchd-complete")).toBe("false");
      expect(JSON.parse(partial.headers.get("sketchd-gaps"))).toMatchObject([{ cause: "expired" }]);
      expect(await partial.text()).toBe("count,lower,upper\n0,0,0\n");
      const empty = await stream("visitors", "by=page&min=9999", "application/x-ndjson");
      expect([empty.status, await empty.text()]).toEqual([200, ""]);
    });
  });

  describe("time", () => {
    async function days(name, times, query = "") {
      const events = times.map((ts, user) => ({ ts, user, case: name }));
      const posted = await post("times", events);
      const { rows } = await count("times", `where.case=${name}&step=1d&${query}`);
      return { rejected: posted.rejected, days: rows.map(({ start, count }) => [start.slice(0, 10), count]) };
    }

    test("days are not only UTC's", async () => {
      expect(
        (await days("zone", ["2024-03-11T03:30Z", "2024-03-11T04:30Z"], "tz=America/New_York")).days,
      ).toEqual([
        ["2024-03-10", 1],
        ["2024-03-11", 1],
      ]);
    });

    test("seconds and milliseconds land in the same window", async () => {
      await days("units", [1700000000, 1700000000000]);
      const { rows } = await count(
        "times",
        "where.case=units&step=1h&from=2023-11-14T22:00&to=2023-11-14T23:00",
      );
      expect(rows).toMatchObject([{ count: 2 }]);
    });

    test("a late event counts on its own day", async () => {
      const now = Date.now();
      const expected = [now - DAY, now].map((time) => [iso(time).slice(0, 10), 1]);
      expect((await days("late", [now, now - DAY])).days).toEqual(expected);
    });

    test("an event from the future is rejected, and affects no other", async () => {
      const now = Date.now();
      expect(await days("future", ["2099-01-01T00:00:00Z", now])).toEqual({
        rejected: 1,
        days: [[iso(now).slice(0, 10), 1]],
      });
    });

    test("a key is kept for all of retain, and is gone one window later", async () => {
      const ts = Date.now();
      await post("recent", [{ ts, user: "passing" }]);
      const gone = async () => {
        const asked = Date.now();
        const [present] = (await contains("fleeting", "key=passing")).present;
        if (present) expect(asked).toBeLessThan(ts + 3000);
        else expect(Date.now()).toBeGreaterThan(ts + 2000);
        return !present;
      };
      await until(gone, "the key to expire");
    });
  });

  describe("contains", () => {
    beforeAll(() =>
      post("orders", [
        '{"id": 9007199254740993, "shop": 9007199254740993}',
        { id: 42, shop: "a" },
        { id: "", shop: "b" },
        { id: true },
        ...Array.from({ length: 1000 }, (_, index) => ({ id: `order-${2 * index}`, shop: "a" })),
      ]),
    );

    test("answers in the keys' order", async () => {
      const keys = Array.from({ length: 2000 }, (_, index) => `order-${index}`);
      const answer = await answerOf(containsRaw("ids", JSON.stringify({ keys })));
      expect(answer.present).toEqual(keys.map((_, index) => index % 2 === 0));
      expect(answer.errorRate).toBeLessThan(1e-6);
      expect(answer.errorRate).toBeGreaterThan(0);
      expect((await answerOf(containsRaw("ids", '{"keys": []}'))).present).toEqual([]);
    });

    test("reads keys as events have them", async () => {
      const text = '{"keys": [9007199254740993, 9007199254740992, 4.2e1, "42", "042", "", "true"]}';
      expect((await answerOf(containsRaw("ids", text))).present).toEqual([
        true,
        false,
        true,
        true,
        false,
        true,
        true,
      ]);
      expect((await contains("ids", "key=9007199254740993&key=&key=43")).present).toEqual([
        true,
        true,
        false,
      ]);
    });

    test("looks in the groups that it is given", async () => {
      const present = async (where) => (await contains("perShop", `key=42&key=&key=true&${where}`)).present;
      expect(await present("where.shop=a")).toEqual([true, false, false]);
      expect(await present("where.shop=b&missing=shop")).toEqual([false, true, true]);
      const text = '{"keys": [9007199254740993], "where": {"shop": 9007199254740993}}';
      expect((await answerOf(containsRaw("perShop", text))).present).toEqual([true]);
    });

    test("takes a composite key as an array", async () => {
      expect((await contains("pairs", 'key=["a",42]&key=["a4",2]')).present).toEqual([true, false]);
      expect((await answerOf(containsRaw("pairs", '{"keys": [["b", ""], ["", "b"]]}'))).present).toEqual([
        true,
        false,
      ]);
    });

    test("refuses too many keys, and one too long to have been added", async () => {
      const text = JSON.stringify({ keys: Array(100_001).fill("a") });
      await expectProblem(containsRaw("ids", text), 413, "too_large", "100000 keys");
      const long = JSON.stringify({ keys: ["é".repeat(32_769)] });
      await expectProblem(containsRaw("ids", long), 400, "bad_request", "65536 bytes");
    });
  });

  describe("export and merge", () => {
    test("an export merges into another cell, any number of times", async () => {
      const response = await get("/v1/sketches/visitors/export?format=redis&where.page=/b");
      expect(Date.parse(response.headers.get("sketchd-as-of"))).toBeGreaterThan(MARCH);
      const bytes = Buffer.from(await response.arrayBuffer());
      expect(bytes.toString("latin1", 0, 4)).toBe("HYLL");
      for (let round = 0; round < 2; round++) {
        const answer = await answerOf(
          merge("times", "format=redis&where.case=merged&at=2024-03-01T10:30Z", bytes),
        );
        expect(answer).toEqual({ group: { case: "merged" }, window: "2024-03-01T10:00:00.000Z" });
      }
      expect(await exported("times/export?format=redis&where.case=merged&to=2024-03-01T11:00")).toEqual(
        bytes,
      );
    });

    test("damaged bytes change nothing", async () => {
      const bytes = await exported("everyone/export?format=redis");
      await expectProblem(
        merge("everyone", "format=redis", bytes.subarray(0, -3)),
        400,
        "bad_sketch",
        "Redis",
      );
      expect(await exported("everyone/export?format=redis")).toEqual(bytes);
    });

    test.each([
      ["times", "at=now", "add where.case=VALUE or missing=case"],
      ["times", "at=now&where.case=a&where.case=b", "one cell"],
      ["times", "where.case=a", "needs at=TIME"],
      ["times", "where.case=a&at=2099-01-01", "more than a day ahead"],
      ["recent", "at=-10d", "has expired"],
      ["everyone", "at=now", "has no window"],
      ["ids", "", 'has no format "redis"'],
    ])("merge into %s with %s is refused", async (sketch, query, detail) => {
      const bytes = await exported("everyone/export?format=redis");
      await expectProblem(merge(sketch, `format=redis&${query}`, bytes), 400, "bad_request", detail);
    });
  });

  describe("posted events", () => {
    const counted = async (name) => (await count("posts", `where.case=${name}`)).count;
    const gzip = { "content-encoding": "gzip" };

    test("each is accounted for, in the answer and in status", async () => {
      const before = await answerOf(get("/v1/status"));
      const answer = await post("posts", [
        { user: "a" },
        "{",
        { user: "b", bot: true },
        "",
        { user: null },
        { user: {} },
        "x",
      ]);
      const outcomes = { added: 1, filtered: 1, missingKey: 1, badKey: 1, expired: 0 };
      expect(answer).toMatchObject({
        accepted: 4,
        rejected: 2,
        errors: [{ line: 2 }, { line: 7 }],
        sketches: { posts: outcomes },
      });

      const after = await answerOf(get("/v1/status"));
      expect(after.sources.posts.rejected - before.sources.posts.rejected).toBe(2);
      for (const [outcome, events] of Object.entries(outcomes)) {
        expect(after.sketches.posts[outcome] - before.sketches.posts[outcome]).toBe(events);
      }
      expect(after.sketches.misspelt.warning).toContain("usr");
    });

    test("the first 100 errors are listed, by their lines in a large body", async () => {
      const good = Array(30_000).fill({ user: "a", case: "large" });
      const { accepted, rejected, errors } = await post("posts", [...good, ...Array(150).fill("{")]);
      expect([accepted, rejected, errors.length, errors[0].line]).toEqual([30_000, 150, 100, 30_001]);
    });

    test("concurrent posts keep their own tallies", async () => {
      const sizes = Array.from({ length: 300 }, (_, index) => (index % 20) + 1);
      const answers = await Promise.all(
        sizes.map((size, user) => post("posts", Array(size).fill({ user, case: "many" }))),
      );
      expect(answers.map(({ sketches }) => sketches.posts.added)).toEqual(sizes);
      expect(await counted("many")).toBe(300);
    });

    test("may be gzipped, or empty", async () => {
      await answerOf(postRaw("posts", gzipSync(ndjson([{ user: "a", case: "gzip" }])), gzip));
      expect(await counted("gzip")).toBe(1);
      expect(await post("posts", [])).toMatchObject({ accepted: 0, rejected: 0 });
    });

    test("a body that is refused changes nothing", async () => {
      const line = `${ndjson([{ user: "a", case: "refused" }])}\n`;
      const huge = Buffer.alloc(32 * 2 ** 20 + 1, line);
      await expectProblem(postRaw("posts", huge), 413, "too_large", "32 MiB");
      await expectProblem(postRaw("posts", new Blob([huge]).stream()), 413, "too_large", "32 MiB");
      await expectProblem(postRaw("posts", gzipSync(huge, { level: 1 }), gzip), 413, "too_large", "32 MiB");
      await expectProblem(
        postRaw("posts", gzipSync(line).subarray(0, -4), gzip),
        400,
        "bad_request",
        "not valid gzip",
      );
      await expectProblem(postRaw("posts", gzipSync(line)), 400, "bad_request", "Content-Encoding: gzip");
      await expectProblem(
        postRaw("posts", line, { "content-encoding": "br" }),
        415,
        "unsupported_media_type",
        "gzip",
      );
      const form = send("/v1/sources/posts/events", "application/x-www-form-urlencoded", line);
      await expectProblem(form, 415, "unsupported_media_type", "application/x-ndjson");
      await expectProblem(postRaw("post", line), 404, "not_found", 'no source "post"');
      expect(await counted("refused")).toBe(0);
    });
  });

  test.each([
    ["visitors/count?wher.page=/a", 'unknown parameter "wher.page"'],
    ["visitors/count?where.city=Bonn", 'not grouped by "city"'],
    ["visitors/count?missing=city", 'not grouped by "city"'],
    ["everyone/count?by=page", 'not grouped by "page"'],
    ["everyone/count?from=-1d", "has no window"],
    ["everyone/count?step=1d", "has no window"],
    ["visitors/count?from=now&to=-1d", "is after to"],
    ["visitors/count?top=3", "needs by"],
    ["visitors/count?step=1d&tz=Asia/Kolkata", "window: 30m can"],
    ["visitors/count?step=1h&from=2000-01-01", "10000 rows"],
    ["visitors/count?by=page&min=0", "min"],
    ["visitors/count?step=1h&rolling=1mo", "a step in d, w or mo"],
    ["visitors/contains?key=a", "can't look keys up"],
    ["visitors/export?format=roaring", "type hll has redis"],
    ["ids/count", "can't count"],
    ["ids/contains", "key:"],
    ["ids/contains?key=a&to=now", "has no window"],
    ["perShop/contains?key=a", "add where.shop=VALUE"],
    ["pairs/contains?key=a", "composite key"],
    ['pairs/contains?key=["a"]', "an array of 2 values (shop, id)"],
  ])("%s is a 400", (path, detail) => expectProblem(get(`/v1/sketches/${path}`), 400, "bad_request", detail));

  test("an unknown sketch is a 404 that names the known ones", () =>
    expectProblem(get("/v1/sketches/constructor/count"), 404, "not_found", "visitors, everyone"));

  test("the list says what each sketch is and answers", async () => {
    const { sketches } = await answerOf(get("/v1/sketches"));
    expect(sketches.map(({ name }) => name)).toEqual(Object.keys(config.sketches));
    expect(sketches[0]).toMatchObject({
      by: ["page", "country"],
      window: "1h",
      retain: null,
      questions: ["count"],
    });
  });

  test("OpenAPI describes each parameter that count takes", async () => {
    const { parameters } = openApi.paths["/v1/sketches/{name}/count"].get;
    const described = parameters.filter((each) => each.in === "query" && each.description && !each.required);
    const names = described.map(({ name }) => name).join(", ");
    await expectProblem(
      get("/v1/sketches/visitors/count?x"),
      400,
      "bad_request",
      `this call takes ${names.replace("where", "where.FIELD, where")}`,
    );
    expect(JSON.stringify(openApi)).not.toContain("where.FIELD");
  });
}
