// The built library, as users import it, against a real server.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { buffer, text } from "node:stream/consumers";
import { promisify } from "node:util";
import { transformSync } from "esbuild";
import { connect } from "../../packages/library/dist/node.js";
import { Bitmap, Bloom, Hll, SketchError } from "../../packages/library/dist/sketch.js";
import { startSketchd } from "../support/index.ts";
import { LIBRARY_CONFIG, libraryExamples } from "../support/library-examples.ts";

const config = {
  sources: { ...LIBRARY_CONFIG.sources, orders: { time: "ts" }, bulk: { time: "ts" } },
  sketches: {
    ...LIBRARY_CONFIG.sketches,
    ids: { source: "orders", type: "bitmap", key: "id", by: ["shop"], window: "1d" },
    users: { source: "orders", type: "hll", key: "id" },
    pairs: { source: "orders", type: "bloom", key: ["shop", "id"] },
    many: { source: "bulk", type: "bloom", key: "id", by: ["shop"], errorRate: 1e-9 },
  },
};
const LARGEST = 2n ** 64n - 1n;
const ts = new Date("2026-03-02T10:00:00Z");

let server, sketchd;
beforeAll(async () => {
  server = await startSketchd("serve", { config });
  sketchd = connect({ url: server.url });
  await sketchd.post("orders", [
    { ts, id: LARGEST, shop: LARGEST },
    { ts, id: 1, shop: "a&b=é" },
    { ts, id: 2, shop: 1.5e-7 },
    { ts, id: 3 },
  ]);
});
afterAll(() => server?.stop());

test("the examples of the docs print what they say", async () => {
  const examples = libraryExamples(server.url);
  expect(examples).toHaveLength(2);
  for (const { source, output } of examples) {
    const { code } = transformSync(source, { loader: "ts" });
    const env = { ...process.env, FORCE_COLOR: "0" };
    const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", code], {
      env,
    });
    expect(stdout).toBe(output);
  }
});

test.each([
  ["node", [], /^\.\.\/client\//],
  ["index", [], /^\.\.\/client\/(?!.*node)/],
  [
    "sketch",
    ["node:crypto"],
    /^(src\/|\.\.\/sketch\/|\.\.\/\.\.\/(proto|node_modules\/(protobufjs|long))\/)/,
  ],
])("%s.js has no server code, and imports none", (name, imports, allowed) => {
  const code = readFileSync(`packages/library/dist/${name}.js`, "utf8");
  const captures = (pattern) => [...new Set(Array.from(code.matchAll(pattern), (match) => match[1]))];
  expect(captures(/(?:\bfrom |\bimport[ (]|require\()"(.+?)"/g)).toEqual(imports);
  // esbuild names each module that it bundles in a comment.
  const modules = captures(/^\/\/ (\S+\.[jt]s)$/gm);
  expect(modules.length).toBeGreaterThan(5);
  expect(modules.filter((module) => !allowed.test(module))).toEqual([]);
  expect(code).not.toContain("ShardResult");
});

test("64-bit ids stay whole in events, keys and filters", async () => {
  expect((await sketchd.contains("ids", [LARGEST, LARGEST - 1n, 1])).present).toEqual([true, false, true]);
  const pairs = [LARGEST, LARGEST - 1n].map((id) => [LARGEST, id]);
  expect((await sketchd.contains("pairs", pairs)).present).toEqual([true, false]);
});

test.each([
  [LARGEST, 1],
  [LARGEST - 1n, 0],
  ["a&b=é", 1],
  [1.5e-7, 1],
  [[null, "a&b=é"], 2],
])("where selects %s alike in a URL and in a body", async (shop, count) => {
  const cells = { where: { shop }, from: new Date("2026-03-02"), to: Date.parse("2026-03-03") };
  const sets = [{ sketch: "ids", ...cells }, { sketch: "ids" }];
  expect((await sketchd.count("ids", cells)).count).toBe(count);
  expect((await sketchd.compare({ op: "intersect", sets })).count).toBe(count);
});

test("streamed rows are those of the count", async () => {
  const question = { by: ["shop"], step: "1d" };
  const rows = [];
  for await (const row of sketchd.rows("ids", question)) rows.push(row);
  expect(rows).toHaveLength(4);
  expect(rows).toMatchObject(
    expect.arrayContaining((await sketchd.count("ids", question)).rows.map(expect.objectContaining)),
  );
  expect(await text(sketchd.rowBytes("ids", { ...question, format: "csv" }))).toContain("a&b=é");
});

test("a post and a lookup beyond the server's limits are split", async () => {
  const padding = "é".repeat(200);
  async function* events() {
    for (let id = 1; id <= 80_000; id++) yield { id, shop: "a", padding, ts: id % 40_000 ? ts : null };
  }
  expect(await sketchd.post("bulk", events())).toMatchObject({
    accepted: 79_998,
    rejected: 2,
    errors: [{ line: 40_000 }, { line: 80_000 }],
    sketches: { many: { added: 79_998 } },
  });
  // Two groups double the keys that count towards the limit.
  const keys = Array.from({ length: 100_001 }, (_, id) => String(id));
  const { present } = await sketchd.contains("many", keys, { where: { shop: ["a", "b"] } });
  expect(present.join()).toBe(keys.map((_, id) => id < 80_000 && id % 40_000 > 0).join());
  const long = Array.from({ length: 200 }, (_, n) => `${n}${"€".repeat(20_000)}`);
  expect((await sketchd.contains("many", [...long, 1], { where: { shop: "a" } })).present.indexOf(true)).toBe(
    200,
  );
});

test("empty input, and a misspelt option, still reach the server", async () => {
  expect(await sketchd.post("orders", [])).toMatchObject({ accepted: 0, rejected: 0 });
  expect(await sketchd.contains("ids", [])).toMatchObject({ present: [] });
  await expect(sketchd.post("nope", [])).rejects.toMatchObject({ code: "not_found", status: 404 });
  await expect(sketchd.deleteCells("ids", { form: "-1h" })).rejects.toMatchObject({ status: 400 });
});

test("a local sketch has the server's keys, and can join and leave it", async () => {
  const [hll, bitmap] = [new Hll(), new Bitmap()];
  hll.addAll([LARGEST, 1, "2", Buffer.from("3")]);
  const { bytes, ...freshness } = await sketchd.export("users", { format: "redis" });
  expect([...bytes]).toEqual([...hll.toRedis()]);
  expect(freshness).toEqual({ complete: true, asOf: expect.any(String) });

  bitmap.addAll(Array(10_000).keys());
  const where = { shop: "merged" };
  await sketchd.merge("ids", bitmap.toRoaring(), { format: "roaring", where, at: ts });
  expect((await sketchd.describeCells("ids", { where })).count).toBe(10_000);
  await sketchd.deleteCells("ids", { where });
  expect((await sketchd.count("ids")).count).toBe(4);
});

test("the other calls answer", async () => {
  expect(await sketchd.acceptGaps("ids")).toEqual({ accepted: [] });
  expect((await sketchd.sources()).sources).toHaveLength(3);
  expect((await sketchd.sketches()).sketches).toHaveLength(6);
  expect((await sketchd.status()).sketches.users.added).toBe(4);
  expect((await buffer(sketchd.backup())).length).toBeGreaterThan(100_000);
});

test("a saved filter goes on in its layers only under a named lineage", () => {
  const bytesWith = (options) => {
    let filter = new Bloom({ capacity: 8000, errorRate: 0.01, ...options });
    for (let round = 0; round < 3; round++) {
      filter.addAll(Array.from({ length: 2000 }, (_, n) => `${round} ${n}`));
      filter = Bloom.decode(filter.encode(), options);
    }
    return filter.encode().length;
  };
  expect(bytesWith({ lineage: "a" })).toBeLessThan(bytesWith({}) / 2);
});

test("keys that are added one at a time count in every other call", () => {
  const filterOf = () => new Bloom({ capacity: 100, errorRate: 1e-6, lineage: "a" });
  const [bitmap, filter, ids] = [new Bitmap(), filterOf(), [] as bigint[]];
  for (const more of [1, 3, 300, 33_000]) {
    for (let i = 0; i < more; i++) {
      const id = ids.length * (2 ** 32 + 7);
      for (const sketch of [bitmap, filter]) sketch.add(id);
      ids.push(BigInt(id));
    }
    const last = ids.at(-1);
    expect([bitmap.has(last), bitmap.has(0), bitmap.has(last + 1n)]).toEqual([true, true, false]);
    const [otherBitmap, otherFilter] = [new Bitmap(), filterOf()];
    otherBitmap.union(bitmap);
    otherFilter.union(filter);
    expect([otherBitmap.count(), bitmap.count()]).toEqual([ids.length, ids.length]);
    expect(ids.filter((id) => !otherFilter.has(id) || !otherBitmap.has(id))).toEqual([]);
  }

  const reused = Buffer.from("ada");
  filter.add(reused);
  reused.write("bob");
  filter.add("eve");
  expect(["eve", "ada", "bob"].map((key) => filter.has(key))).toEqual([true, true, false]);
});

test.each([
  ["may have lost digits", () => new Hll().add(2 ** 53)],
  ["a key is a string, a Uint8Array or a whole number, not undefined", () => new Hll().add()],
  ["addAll takes a list", () => new Hll().addAll("ada")],
  ["an id is a whole number, not 1.5", () => new Bitmap().add(1.5)],
  ["an id is from 0", () => new Bitmap().has(-1)],
  ["must be a Uint8Array", () => Bloom.decode("text")],
])("the sketches refuse a bad argument: %s", (message, call) => {
  expect(call).toThrow(message);
  expect(call).toThrow(SketchError);
});
