// Bitmaps and compare, standalone.
import {
  apiAt,
  configFile,
  runSketchd,
  type Sketchd,
  startSketchd,
  tempDir,
  until,
} from "../support/index.ts";

const DAY_MS = 86_400_000;
const START_MS = Date.parse("2026-03-01T00:00:00Z");
const day = (index: number) => new Date(START_MS + index * DAY_MS).toISOString();
const range = (from: number, to: number) => Array.from({ length: to - from + 1 }, (_, i) => from + i);

const grouped = { source: "logins", key: "user", by: ["plan"], window: "1d" };
const config = {
  sources: { logins: { time: "ts" }, raw: {} },
  sketches: {
    active: { ...grouped, type: "bitmap" },
    about: { ...grouped, type: "hll" },
    coarse: { ...grouped, type: "hll", precision: 12 },
    seen: { source: "logins", type: "bloom", key: "user" },
    ids: { source: "raw", type: "bitmap", key: "id", by: ["case"] },
  },
};
const LOGINS = [
  { day: 0, plan: "free", users: range(1, 1500) },
  { day: 1, plan: "free", users: range(1400, 2000) },
  { day: 1, plan: "paid", users: range(1450, 1460) },
  { day: 3, plan: null, users: range(1455, 9000) },
];

const dataDir = tempDir();
let server: Sketchd;
let api: ReturnType<typeof apiAt>;

async function start() {
  server = await startSketchd("serve", { config, dataDir });
  api = apiAt(server.url);
}

beforeAll(async () => {
  await start();
  await api.post(
    "logins",
    LOGINS.map(({ plan, users, ...each }) => ({ ts: day(each.day), plan, user: users })),
  );
});
afterAll(() => server?.kill());

const post = (path: string, type: string, body) =>
  fetch(server.url + path, { method: "POST", headers: { "content-type": type }, body });
const postJson = (path: string, body) => post(path, "application/json", JSON.stringify(body));
const merge = (query: string, bytes) =>
  post(`/v1/sketches/ids/merge?format=roaring&${query}`, "application/octet-stream", bytes);
const exported = async (query: string) =>
  Buffer.from(
    await (await fetch(`${server.url}/v1/sketches/ids/export?format=roaring&${query}`)).arrayBuffer(),
  );

async function expectProblem(sent: Promise<Response>, status: number, detail: string) {
  expect(await (await sent).json()).toMatchObject({ status, detail: expect.stringContaining(detail) });
}

/** A Roaring bitmap with one bucket of full containers, each a single run. */
function runsOf(containers: number): Buffer {
  const flags = Buffer.alloc(Math.ceil(containers / 8), 0xff);
  const first = 4 + flags.length + 8 * containers;
  const keys = range(0, containers - 1);
  const columns = [
    Uint32Array.of(1, 0, 0),
    Uint16Array.of(12347, containers - 1),
    Uint8Array.from(flags),
    Uint16Array.from(keys.flatMap((key) => [key, 65_535])),
    Uint32Array.from(keys.map((key) => first + 6 * key)),
    Uint16Array.from(keys.flatMap(() => [1, 0, 65_535])),
  ];
  return Buffer.concat(columns.map(({ buffer }) => new Uint8Array(buffer)));
}

describe("a bitmap", () => {
  test("counts exactly, by group, step and rolling", async () => {
    const counts = async (query) => (await api.count("active", query)).rows.map((row) => row.count);
    expect(await api.count("active")).toMatchObject({ count: 9000, lower: 9000, upper: 9000, exact: true });
    expect(await counts("by=plan")).toEqual([7546, 2000, 11]);
    expect(await counts("by=plan&top=1&step=1d")).toEqual([1500, 601, 0, 7546]);
    expect(await counts("step=1d&rolling=3d")).toEqual([1500, 2000, 2000, 7601]);
  });

  test("looks ids up in any groups and windows", async () => {
    expect(await api.contains("active", [1, "9000", 9001, 0])).toMatchObject({
      present: [true, true, false, false],
      errorRate: 0,
    });
    expect((await api.contains("active", [1449, 1450], { plan: ["paid", null] })).present).toEqual([
      false,
      true,
    ]);
    const ranged = await postJson("/v1/sketches/active/contains", { keys: [1, 1400], from: day(1) });
    expect((await ranged.json()).present).toEqual([false, true]);
  });

  test("keeps all 64 bits, and takes nothing but ids", async () => {
    const good = [
      "1",
      "4294967297",
      "9007199254740992",
      "9007199254740993",
      "18446744073709551615",
      "42",
      "42.0",
      '"42"',
    ];
    const bad = ['"042"', "-1", "18446744073709551616", '"ada"'];
    const lines = [...good, ...bad].map((id) => `{"case":"wide","id":${id}}`);
    const { sketches } = await api.post("raw", Buffer.from(lines.join("\n")));
    expect(sketches.ids).toMatchObject({ added: good.length, badKey: bad.length });
    expect((await api.count("ids", "where.case=wide")).count).toBe(6);

    const lookUp = (keys) => post("/v1/sketches/ids/contains", "application/json", `{"keys":[${keys}]}`);
    const { present } = await (await lookUp([...good, "18446744073709551614"])).json();
    expect(present).toEqual([...good.map(() => true), false]);
    for (const key of bad)
      await expectProblem(lookUp(key), 400, "a whole number from 0 to 18446744073709551615");
    await expectProblem(lookUp("[1,2]"), 400, "a single value");
  });

  test("can't have a composite key", async () => {
    const sketches = { pairs: { source: "raw", type: "bitmap", key: ["a", "b"] } };
    const { code, stderr } = await runSketchd(["serve", "--config", configFile({ ...config, sketches })]);
    expect([code, stderr]).toEqual([1, expect.stringMatching(/sketches\.pairs\.key must be one field/)]);
  });

  test("a merge of 50 million ids and its export survive a checkpoint and a crash", async () => {
    const count = 763 * 65_536;
    expect((await merge("where.case=dense", runsOf(763))).status).toBe(200);
    const bytes = await exported("where.case=dense");
    // Repeated merges change nothing, but their bytes trigger a checkpoint.
    for (let i = 0; i < 11; i++) expect((await merge("where.case=copy", bytes)).status).toBe(200);
    await until(async () => (await api.status()).shards[0].checkpointOffset > 0, "a checkpoint");
    await server.kill();
    await start();
    for (const name of ["dense", "copy"]) {
      expect((await api.count("ids", `where.case=${name}`)).count).toBe(count);
      expect((await exported(`where.case=${name}`)).equals(bytes)).toBe(true);
      expect((await api.contains("ids", [count - 1, count], { case: name })).present).toEqual([true, false]);
    }
  });

  test("a merge that is damaged, or unpacks to too much, changes nothing", async () => {
    await expectProblem(merge("where.case=bad", runsOf(5).subarray(0, -1)), 400, "damaged Roaring bitmap");
    await expectProblem(merge("where.case=bad", runsOf(65_536)), 413, "64 MiB");
    expect(await exported("where.case=bad")).toEqual(Buffer.alloc(8));
  });
});

describe("compare", () => {
  const on = (sketch: string, index: number, where?: object) => ({
    sketch,
    from: day(index),
    to: day(index + 1),
    where,
  });
  const ask = (op: string, ...sets: object[]) => postJson("/v1/compare", { op, sets });
  const compare = async (op: string, ...sets: object[]) => (await ask(op, ...sets)).json();

  test.each([
    ["intersect", [0, 1], 101],
    ["union", [0, 1], 2000],
    ["subtract", [0, 1], 1399],
    ["subtract", [1, 0], 500],
    ["intersect", [0, 1, 3], 46],
    ["union", [0, 1, 3], 9000],
    ["subtract", [3, 0, 1], 7000],
    ["subtract", [0, 2], 1500],
    ["union", [2, 1], 601],
  ])("%s of days %j is %i from bitmaps, and within HLL's interval", async (op, days, count) => {
    const exact = await compare(op, ...days.map((each) => on("active", each)));
    expect(exact).toMatchObject({ count, lower: count, upper: count, exact: true });
    const about = await compare(op, ...days.map((each) => on("about", each)));
    expect([about.exact, about.lower <= count, count <= about.upper]).toEqual([false, true, true]);
    expect(about.upper - about.lower).toBeLessThan(200);
  });

  test("reports what it covered, and each set's own count", async () => {
    expect(
      await compare("intersect", on("active", 0), {
        sketch: "active",
        from: day(1),
        where: { plan: "paid" },
      }),
    ).toEqual({
      ...{ count: 11, lower: 11, upper: 11, exact: true, from: day(0), to: null, asOf: expect.any(String) },
      complete: true,
      sets: [
        { count: 1500, lower: 1500, upper: 1500, from: day(0), to: day(1) },
        { count: 11, lower: 11, upper: 11, from: day(1), to: null },
      ],
    });
  });

  test.each(["intersect", "subtract"])("%s with an empty first set is exactly 0", async (op) => {
    expect(await compare(op, on("about", 2), on("about", 0))).toMatchObject({
      count: 0,
      upper: 0,
      exact: true,
    });
  });

  test("refuses what it can't answer, and says why", async () => {
    const [active, about] = [on("active", 0), on("about", 0)];
    await expectProblem(ask("intersect", active, about), 400, 'type "hll", not "bitmap"');
    await expectProblem(ask("union", about, on("coarse", 0)), 400, "precision 12, not 14");
    await expectProblem(ask("intersect", about, about, about, about), 400, "at most 3 sets");
    await expectProblem(ask("union", active, { sketch: "seen" }), 400, "bloom, which can't be compared");
    await expectProblem(ask("union", active), 400, "at least two");
    await expectProblem(ask("xor", active, active), 400, "union, intersect, subtract");
    await expectProblem(ask("union", active, { ...active, by: "plan" }), 400, "sets[1]");
    await expectProblem(ask("union", active, on("active", 0, { city: "x" })), 400, 'not grouped by "city"');
    await expectProblem(ask("union", active, { sketch: "nope" }), 404, 'no sketch "nope"');
  });

  test("is in the OpenAPI document", async () => {
    const { paths } = await (await fetch(`${server.url}/openapi.json`)).json();
    const { schema } = paths["/v1/compare"].post.requestBody.content["application/json"];
    expect(schema.properties.op.enum).toEqual(["union", "intersect", "subtract"]);
  });
});
