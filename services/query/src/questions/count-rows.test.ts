import { readdirSync, readlinkSync } from "node:fs";
import { jest } from "@jest/globals";
import { memory } from "@sketchd/async";
import { decodeGroup, encodeGroup, shardOfGroup } from "@sketchd/core";
import { until } from "@sketchd/test/support";
import fc from "fast-check";
import { scans } from "../../../merger/src/answer/limits.ts";
import { storesPerFile } from "../../../merger/src/testing/tables.ts";
import { readCountQuestion } from "../http/validation.ts";
import { clusterOf } from "../testing/cluster.ts";
import { DAY, HOUR, sketchOf } from "../testing/sketches.ts";
import { count } from "./count.ts";
import { countRows } from "./count-rows.ts";
import { questions } from "./unions.ts";
import { nameValues } from "./where.ts";

const newStore = storesPerFile();
const { signal } = new AbortController();
const MARCH = Date.parse("2024-03-01");
const iso = (time) => new Date(time).toISOString();
const range = (length) => Array.from({ length }, (_, index) => index);
const sketch = sketchOf({ by: ["page", "country"], window: "1h" });
const ask = (parameters, more) => ({ ...readCountQuestion(parameters), ...more });

afterEach(() => jest.restoreAllMocks());

function limitMemory(bytes) {
  for (const use of [scans, questions]) jest.spyOn(use, "bytesMax", "get").mockReturnValue(bytes);
}

/** The stream's rows, in the shape of a JSON answer's. */
async function streamed(cluster, question, { of = sketch, afterPage = () => {} } = {}) {
  const all = [];
  for await (const { rows, steps } of countRows(cluster, of, question, signal)) {
    for (const { group, span, ...counts } of rows) {
      all.push({
        group: question.by.length > 0 ? nameValues(question.by, decodeGroup(group)) : undefined,
        start: steps[span] && iso(steps[span].start),
        ...counts,
        partial: steps[span]?.partial || undefined,
      });
    }
    afterPage();
  }
  return all;
}

function inStreamOrder({ by, top }, rows) {
  const keyOf = ({ group, start }) => encodeGroup(by.map((field) => group[field])) + start;
  return top ? rows : rows.toSorted((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
}

test.each(["hll", "bitmap"])("a stream of a %s has the rows of the JSON answer", async (type) => {
  const of = sketchOf({ type, by: ["page", "country"], window: "1h" });
  const cell = fc.record({
    hour: fc.oneof(fc.nat(9), fc.nat(5 * 24)),
    page: fc.constantFrom("/", "/a", '"]', "é", "😀", "\uffff", "", null),
    country: fc.constantFrom("DE", "US", null),
    keys: fc.array(fc.nat(40), { minLength: 1, maxLength: 6 }),
  });
  const maybe = (...values) => fc.constantFrom(undefined, ...values);
  const parameters = fc
    .record({
      by: fc.shuffledSubarray(["page", "country"]),
      where: maybe("country=DE", ["page=/", "page=é"], ["page=/", "country=US"], "page=none"),
      from: maybe(iso(MARCH - DAY), iso(MARCH + 5 * HOUR)),
      to: maybe(iso(MARCH + 3 * DAY + HOUR), iso(MARCH + 7 * DAY)),
      step: maybe("6h", "1d", "1d"),
      rolling: maybe(undefined, "2h", "1d", "3d"),
      // The largest makes batches of two steps.
      top: maybe(undefined, "2", "5000"),
      min: maybe(undefined, "1", "7"),
    })
    .map((each) => ({ ...each, rolling: each.step && each.rolling, top: each.by[0] && each.top }))
    .filter(({ by, step }) => by.length > 0 || step !== undefined);
  const cells = fc.array(cell, { maxLength: 80, size: "max" });
  const asked = fc.array(parameters, { minLength: 12, maxLength: 12 });

  const property = fc.asyncProperty(
    fc.constantFrom(1, 3),
    cells,
    cells,
    asked,
    async (shards, saved, unsaved, all) => {
      const cluster = await clusterOf(of, shards, newStore);
      const add = ({ hour, page, country, keys }) => cluster.add(MARCH + hour * HOUR, [page, country], keys);
      saved.forEach(add);
      await cluster.checkpoint();
      unsaved.forEach(add);
      for (const question of all.map((each) => ask(each))) {
        const { rows, count: total } = await count(cluster, of, question);
        expect(await streamed(cluster, question, { of })).toEqual(inStreamOrder(question, rows));
        if (!question.min) continue;
        const unfiltered = await count(cluster, of, { ...question, min: undefined });
        expect([total, rows]).toEqual([
          unfiltered.count,
          unfiltered.rows.filter(({ count }) => count >= question.min),
        ]);
      }
    },
  );
  await fc.assert(property, { seed: 18, numRuns: 12 });
});

describe("with more groups than fit in memory", () => {
  const PAGES = 420;
  const QUESTIONS = [
    { by: ["page", "country"] },
    { by: "page" },
    { by: ["country", "page"], step: "1h" },
    { by: "page", step: "1h", rolling: "2h" },
  ];
  let cluster;

  /** The names take 6 MB, and one group in 100 is large. */
  beforeAll(async () => {
    cluster = await clusterOf(sketch, 2, newStore);
    for (const hour of range(3)) {
      for (const page of range(PAGES)) {
        for (const country of page % 7 === hour ? [] : ["DE", "US"]) {
          const keys = range(page % 100 === 0 ? 10 + page / 100 : 1).map((key) => `${hour} ${key}`);
          cluster.add(MARCH + hour * HOUR, [`${page}`.padEnd(3000), country], keys);
        }
      }
      if (hour === 1) await cluster.checkpoint();
    }
  });
  beforeEach(() => {
    cluster.calls.length = 0;
    cluster.coverage = { ...cluster.coverage, horizon: -Infinity, gaps: [] };
  });
  const sorts = () => cluster.calls.filter(({ selection }) => selection.unions?.paging).length;

  /** Only Linux lists a process's open files. */
  function openFiles() {
    const targetOf = (fd) => {
      try {
        return readlinkSync(`/proc/self/fd/${fd}`);
      } catch {
        return "";
      }
    };
    const all = process.platform === "linux" ? readdirSync("/proc/self/fd").map(targetOf) : [];
    return all.filter((path) => path.startsWith(cluster.directory)).length;
  }

  test.each(QUESTIONS)("%j streams from one sort of each shard", async (parameters) => {
    const question = ask(parameters);
    const { rows } = await count(cluster, sketch, question);
    limitMemory(2 ** 20);
    await expect(count(cluster, sketch, question)).rejects.toThrow(/over 1 MiB|more than 1 MiB/);
    expect(await streamed(cluster, question)).toEqual(inStreamOrder(question, rows));
    expect(sorts()).toBe(2);
  });

  test.each(QUESTIONS)("%j answers top and min", async (parameters) => {
    const all = [{ top: "3" }, { min: "11" }].map((more) => ask({ ...parameters, ...more }));
    const expected = await Promise.all(all.map((question) => count(cluster, sketch, question)));
    expect(expected.map(({ rows }) => rows.length >= 3)).toEqual([true, true]);
    limitMemory(2 ** 20);
    for (const [index, question] of all.entries())
      expect(await count(cluster, sketch, question)).toEqual(expected[index]);
    expect(sorts()).toBeGreaterThan(0);
  });

  test("a stream goes on where it was, after its shards have moved", async () => {
    const question = ask(QUESTIONS[3]);
    const { rows } = await count(cluster, sketch, question);
    let pages = 0;
    const afterPage = () => pages++ % 50 === 0 && cluster.loseFiles();
    expect(await streamed(cluster, question, { afterPage })).toEqual(inStreamOrder(question, rows));
    expect(sorts()).toBeGreaterThan(4);
  });

  test("a stream reads no page ahead, and frees its memory and its files when it is left", async () => {
    const pages = countRows(cluster, sketch, ask(QUESTIONS[0]), signal);
    await pages.next();
    expect(cluster.calls).toHaveLength(2);
    expect(memory.usedBy("questions")).toBeGreaterThan(0);
    expect([openFiles(), readdirSync(cluster.directory)]).toEqual([process.platform === "linux" ? 2 : 0, []]);
    await pages.return();
    await until(() => openFiles() === 0, "the files to close");
    expect(memory.usedBy("questions")).toBe(0);
  });

  test("a stream fails if it turns incomplete, but not for a gap or an expiry that leaves its rows whole", async () => {
    const question = ask({ by: "page", from: iso(MARCH), partial: "true" });
    const gapAt = (from) => ({
      from,
      to: from + HOUR,
      cause: "deleted",
      region: "",
      offsets: 1,
      noticedAt: 1,
    });
    const streamWith = (before, later, losesFiles = false) => {
      Object.assign(cluster.coverage, { horizon: -Infinity, gaps: [] }, before);
      const afterPage = () => (Object.assign(cluster.coverage, later), losesFiles && cluster.loseFiles());
      return streamed(cluster, question, { afterPage });
    };
    const [gaps, horizon] = [[gapAt(MARCH)], MARCH + HOUR];
    await expect(streamWith({}, { gaps })).rejects.toMatchObject({
      code: "incomplete",
      message: expect.stringContaining("found to lack"),
    });
    await expect(streamWith({}, { horizon }, true)).rejects.toThrow("expired while its rows were read");
    expect(await streamWith({ gaps }, { gaps: [gapAt(MARCH - DAY), ...gaps], horizon })).toHaveLength(PAGES);
  });
});

describe("a question about listed groups", () => {
  let cluster;
  beforeAll(async () => {
    cluster = await clusterOf(sketch, 4, newStore);
    for (const page of range(300))
      for (const country of ["DE", "US"])
        cluster.add(MARCH, [`${page}`, country], range(page % 10).concat(country));
    await cluster.checkpoint();
  });
  beforeEach(() => (cluster.calls.length = 0));
  const countsOf = async (parameters, groups) => {
    const rows = await streamed(cluster, ask(parameters, { groups: groups.map(encodeGroup) }));
    return rows.map(({ group, count }) => `${Object.values(group)}: ${count}`);
  };

  test("asks only their shards, for no total, and reads them by key", async () => {
    const ranges = cluster.parts.map(({ cells }) => jest.spyOn(cells.cells, "scan"));
    expect(await countsOf({ by: ["country", "page"], min: "5" }, [["DE", "17"]])).toEqual(["DE,17: 8"]);
    const group = encodeGroup(["17", "DE"]);
    expect(cluster.calls.map(({ shard, result }) => [shard, result.total])).toEqual([
      [shardOfGroup(sketch, group, 4), undefined],
    ]);
    expect(ranges.flatMap(({ mock }) => mock.calls.map(([, groups]) => groups))).toEqual([[group]]);
  });

  test("has no row for one that is empty, below min or outside where", async () => {
    const pages = [["17"], ["21"], ["none"], ["19"], ["17"]];
    expect(await countsOf({ by: "page", where: "country=US", min: "5" }, pages)).toEqual(["17: 8", "19: 10"]);
    expect(await countsOf({ by: "page", min: "5" }, pages)).toEqual(["17: 9", "19: 11"]);
    const both = [
      ["17", "DE"],
      ["17", "US"],
    ];
    expect(await countsOf({ by: ["page", "country"], where: "country=US" }, both)).toEqual(["17,US: 8"]);
    expect(await countsOf({ by: ["page", "country"] }, [])).toEqual([]);
    expect(await countsOf({ by: "page" }, [])).toEqual([]);
  });

  test("gives the same rows for a long list, which a scan reads", async () => {
    const pages = range(8000).map((page) => [`${2 * page}`, "DE"]);
    expect(await countsOf({ by: ["page", "country"], min: "9" }, pages)).toEqual(
      range(30)
        .map((tens) => `${10 * tens + 8},DE: 9`)
        .sort(),
    );
  });
});

test("a stream may have more steps than an answer, and a total is one row", async () => {
  const cluster = await clusterOf(sketch, 2, newStore);
  for (const hour of [0, 12_000]) cluster.add(MARCH + hour * HOUR, [`${hour}`, "DE"], [hour]);
  await expect(count(cluster, sketch, ask({ step: "1h" }))).rejects.toThrow("Accept: text/csv");
  const counts = (await streamed(cluster, ask({ step: "1h" }))).map(({ count }) => count);
  expect(counts).toEqual(range(12_001).map((hour) => (hour % 12_000 === 0 ? 1 : 0)));
  expect(await streamed(cluster, ask({}))).toEqual([{ count: 2, lower: 2, upper: 2 }]);
});
