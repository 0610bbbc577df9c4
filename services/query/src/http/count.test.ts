import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { SketchdError } from "@sketchd/core";
import { closeServer, createLogger, createServer, listen } from "@sketchd/runtime";
import { runSketchd, tempDir, until } from "@sketchd/test/support";
import { Registry } from "prom-client";
import { storesPerFile } from "../../../merger/src/testing/tables.ts";
import { clusterOf } from "../testing/cluster.ts";
import { sketchOf } from "../testing/sketches.ts";
import { rowFormatOf } from "./count.ts";
import { queryRoutes } from "./routes.ts";

const newStore = storesPerFile();
const range = (length) => Array.from({ length }, (_, index) => index);

test.each([
  [undefined, undefined],
  ["*/*", undefined],
  ["text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8", undefined],
  ["application/json, text/csv", undefined],
  ["text/csv;q=0.5, application/json", undefined],
  ["text/csv;q=0", undefined],
  ["text/csv;q=0.5, */*", undefined],
  ["TEXT/CSV", "csv"],
  ["text/csv; charset=UTF-8", "csv"],
  ["text/csv, */*", "csv"],
  ["text/csv, application/problem+json", "csv"],
  ["application/json;q=0.1, text/csv;q=0.2, application/x-ndjson;q=0.3", "ndjson"],
])("Accept: %s gives %s", (accept, format) => expect(rowFormatOf(accept)).toBe(format));

const servers = [];
afterEach(() => Promise.all(servers.splice(0).map(closeServer)));

async function serve(by, groups) {
  const sketch = sketchOf({ by });
  const cluster = await clusterOf(sketch, 1, newStore);
  for (const group of groups) cluster.add(0, group, ["ada"]);
  const [log, registry] = [createLogger("test", "silent"), new Registry()];
  const server = createServer({}, log, registry, async () => true);
  servers.push(server);
  const options = { ...cluster, sketches: [sketch], sources: [], outputs: [], version: "0", registry, log };
  await server.register(queryRoutes, options);
  const origin = await listen(server, "127.0.0.1", 0);
  const url = `${origin}/v1/sketches/visitors/count?${by.map((field) => `by=${field}`).join("&")}`;
  return { cluster, origin, url, ask: (accept, more) => fetch(url, { headers: { accept }, ...more }) };
}

async function inDuckDb(text, query) {
  const file = join(tempDir(), "rows");
  writeFileSync(file, text);
  const instance = await DuckDBInstance.create();
  const connection = await instance.connect();
  try {
    return (await connection.runAndReadAll(query.replace("FILE", `'${file}'`))).getRowsJS();
  } finally {
    connection.closeSync();
    instance.closeSync();
  }
}

test("no cell of a CSV is a formula, and DuckDB can restore every group", async () => {
  const guarded = ["=1+1", "+49 30", "-1+2", "@SUM(A1)", "\t=1", "\r=1", " =1", "'=1", "'-5", "-"];
  const plain = ["", null, "-5", "-0.25", "'s-Hertogenbosch", 'a "b", c', "two\nlines", "a=b", "NULL", "zoë"];
  const { ask } = await serve(
    ["page"],
    [...guarded, ...plain].map((page) => [page]),
  );
  const csv = await (await ask("text/csv")).text();
  const pages = async (column) =>
    new Set((await inDuckDb(csv, `SELECT ${column} FROM read_csv(FILE, allow_quoted_nulls = false)`)).flat());
  expect(await pages("page")).toEqual(new Set([...guarded.map((page) => `'${page}`), ...plain]));
  const restored = String.raw`regexp_replace(page, '^''(['' ]*[-=+@\t\r\n])', '\1')`;
  expect(await pages(restored)).toEqual(new Set([...guarded, ...plain]));
});

test("a field that is named like another column gets a prefix", async () => {
  const { ask } = await serve(["Count", "start", "page", "PAGE"], [["a", null, "", "d"]]);
  expect(await (await ask("text/csv")).text()).toBe(
    'group.Count,group.start,page,group.PAGE,count,lower,upper\n"a",,"","d",1,1,1\n',
  );
});

describe("a long stream", () => {
  const manyGroups = (count) => range(count).map((page) => [`${page}`.padEnd(2000)]);

  test("that fails midway looks whole to no client, nor when it is saved", async () => {
    const { cluster, origin, ask } = await serve(["page"], manyGroups(200));
    const { select } = cluster.shards;
    cluster.shards.select = (shard, selection) =>
      selection.cursor?.page === 3
        ? Promise.reject(new SketchdError("unavailable", "shard 0 is down"))
        : select(shard, selection);
    const command = (format) =>
      runSketchd(["count", "visitors", "--by", "page", "--format", format, "--url", origin]);
    const [response, csv, ndjson] = await Promise.all([ask("text/csv"), command("csv"), command("ndjson")]);
    expect(response.status).toBe(200);
    await expect(response.text()).rejects.toThrow("terminated");
    for (const { code, stdout, stderr } of [csv, ndjson]) {
      expect([code, stderr]).toEqual([1, expect.stringContaining("cut off")]);
      expect(stdout.split("\n").at(-1)).toContain("these rows are not whole: shard 0 is down");
    }
    await expect(inDuckDb(csv.stdout, "SELECT page, count FROM read_csv(FILE)")).rejects.toThrow();
    await expect(inDuckDb(ndjson.stdout, "SELECT count FROM read_ndjson(FILE)")).rejects.toThrow();
  });

  test("waits for its client, and only so many do at once", async () => {
    const { cluster, url, ask } = await serve(["page"], manyGroups(8000));
    const unread = range(8).map(() => get(url, { headers: { accept: "text/csv" }, agent: false }));
    await Promise.all(unread.map((request) => once(request, "response")));
    const refused = await ask("text/csv");
    expect([refused.status, (await refused.json()).detail]).toEqual([
      503,
      expect.stringContaining("8 other counts"),
    ]);
    for (const request of unread) request.destroy();
    const closed = () => cluster.calls.filter(({ selection }) => selection.cursor?.close).length;
    await until(() => closed() === 8, "the streams to free their files");
    expect((await ask("text/csv", { method: "HEAD" })).status).toBe(200);
  });
});

test("the command says on standard error that its rows are incomplete", async () => {
  const { cluster, origin } = await serve(["page"], [["/"]]);
  cluster.coverage.gaps = [{ from: 0, to: 1, cause: "deleted", region: "", offsets: 1, noticedAt: 1 }];
  const flags = ["count", "visitors", "--by", "page", "--format", "csv", "--url", origin];
  const [refused, partial] = await Promise.all([runSketchd(flags), runSketchd([...flags, "--partial"])]);
  expect(refused).toEqual({ code: 1, stdout: "", stderr: expect.stringContaining("--partial") });
  expect(partial).toEqual({
    code: 0,
    stdout: 'page,count,lower,upper\n"/",1,1,1\n',
    stderr: expect.stringMatching(/^incomplete: it lacks events from 1970/),
  });
});
