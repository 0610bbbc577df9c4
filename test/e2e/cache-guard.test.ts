import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { promisify } from "node:util";
import pg from "pg";
import { parse } from "yaml";
import { Filter } from "../../examples/cache-guard/filter.ts";
import { Guard } from "../../examples/cache-guard/guard.ts";
import {
  apiAt,
  describeWith,
  processesPerTest,
  sharedKafka,
  startRedis,
  uniqueName,
  until,
} from "../support/index.ts";
import { startPostgres } from "../support/postgres.ts";

const config = parse(readFileSync("examples/cache-guard/sketchd.yaml", "utf8"));
const ROWS = config.sketches.known.capacity;
const idsOf = (prefix: string, from: number, count: number) =>
  Array.from({ length: count }, (_, n) => `${prefix}${from + n}`);

describeWith(["postgres", "redis-server", "kafka"], "the cache guard", () => {
  const start = processesPerTest();
  let postgres, redis, database;
  /** The keys that PostgreSQL has been asked for. */
  let queriedKeys: string[];
  /** Runs after PostgreSQL has answered a read, before the guard sees the answer. */
  let afterRead;

  beforeAll(async () => {
    [postgres, redis] = await Promise.all([startPostgres(), startRedis()]);
    database = new pg.Pool({ connectionString: postgres.url });
    await database.query("CREATE TABLE products (id text PRIMARY KEY, name text NOT NULL)");
    await database.query("INSERT INTO products SELECT 'p' || n, 'name' FROM generate_series(1, $1) n", [
      ROWS,
    ]);
  });
  beforeEach(async () => {
    [queriedKeys, afterRead] = [[], undefined];
    await redis.client.flushall();
  });
  afterAll(async () => {
    await database.end();
    await Promise.all([postgres.stop(), redis.stop()]);
  });

  function guardOn({ url }) {
    async function query(text, values) {
      const result = await database.query(text, values);
      if (!text.includes("ANY")) return result;
      queriedKeys.push(...values[0]);
      await afterRead?.();
      return result;
    }
    return new Guard({ query }, redis.client, new Filter(url));
  }

  test("at capacity, it lets at most 150 of 100,000 absent keys through, and denies no row", async () => {
    const server = await start("serve", { config });
    const guard = guardOn(server);
    await guard.load();
    // Until then, the filter has whole hashes and no false positives.
    const isCheckpointed = async () =>
      (await apiAt(server.url).status()).shards.every(
        ({ offset, checkpointOffset }) => offset === checkpointOffset,
      );
    await until(isCheckpointed, "a checkpoint");
    const askAbsent = async () => {
      for (let from = 0; from < 100_000; from += 10_000) {
        expect((await guard.get(idsOf("absent", from, 10_000))).filter(Boolean)).toEqual([]);
      }
    };
    await askAbsent();
    expect(queriedKeys.length).toBeLessThanOrEqual(150);
    // The false positives are cached misses now.
    expect(queriedKeys.splice(0).length).toBeGreaterThan(0);
    await askAbsent();
    expect(queriedKeys).toEqual([]);

    for (let from = 1; from <= ROWS; from += 10_000) {
      expect((await guard.get(idsOf("p", from, 10_000))).includes(null)).toBe(false);
    }
    const ttls = await Promise.all(idsOf("product:p", 1, 200).map((key) => redis.client.ttl(key)));
    expect(Math.max(...ttls) - Math.min(...ttls)).toBeGreaterThan(200);
  });

  test("a filter that isn't loaded denies nothing, nor does a miss that raced an insert", async () => {
    const guard = guardOn(await start("serve", { config }));
    expect(await guard.get(["p1"])).toEqual([{ id: "p1", name: "name" }]);
    afterRead = () => guard.insert({ id: "raced", name: "new" });
    expect(await guard.get(["raced"])).toEqual([null]);
    afterRead = undefined;
    expect(await guard.get(["raced"])).toEqual([{ id: "raced", name: "new" }]);
  });

  test("it falls through on a 503, and when sketchd is gone; an insert then fails", async () => {
    const kafka = { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 1 };
    const withoutMergers = await start("query", { config: { ...config, kafka } });
    const guard = guardOn(withoutMergers);
    expect((await guard.get(["p1", "nope"])).map(Boolean)).toEqual([true, false]);
    await expect(guard.insert({ id: "refused", name: "new" })).rejects.toMatchObject({ status: 503 });
    await withoutMergers.kill();
    expect((await guard.get(["p2", "refused"])).map(Boolean)).toEqual([true, false]);
  });

  test.each([
    ["a 502", (response) => response.writeHead(502).end()],
    ["a body that is cut short", (response) => response.write('{"present":[', () => response.destroy())],
    [
      'an "absent" that is incomplete',
      (response) =>
        response.end(JSON.stringify({ present: [false, false, true, true, true, true], complete: false })),
    ],
  ])("it falls through on %s", async (_, answer) => {
    const proxy = createServer((request, response) => request.resume().on("end", () => answer(response)));
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    try {
      const guard = guardOn({ url: `http://127.0.0.1:${proxy.address().port}` });
      expect((await guard.get(["p1", "nope"])).map(Boolean)).toEqual([true, false]);
      expect(await guard.get([])).toEqual([]);
    } finally {
      proxy.close();
    }
  });

  test("a refused insert removes its marker, unless another writer needs one", async () => {
    const guard = guardOn(await start("serve", { config }));
    await guard.get(["p1"]);
    await redis.client.set("product:p3", "writing elsewhere");
    for (const id of ["p1", "p2", "p3"])
      await expect(guard.insert({ id, name: "again" })).rejects.toThrow("duplicate key");
    expect(await redis.client.mget(idsOf("product:p", 1, 3))).toEqual([
      '{"id":"p1","name":"name"}',
      null,
      expect.stringMatching(/^writing /),
    ]);
  });

  test("the example runs", async () => {
    const { url } = await start("serve", { config });
    const env = {
      ...process.env,
      SKETCHD_URL: url,
      DATABASE_URL: postgres.url,
      REDIS_URL: `redis://127.0.0.1:${redis.port}`,
    };
    const { stdout } = await promisify(execFile)(
      process.execPath,
      ["--import", "tsx", "examples/cache-guard/main.ts"],
      { env },
    );
    expect(stdout).toMatch(/Product 7.*Just added.*null.*\b\d of 1000 requests/s);
  });
});
