import { createWriteStream } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { DuckDBInstance } from "@duckdb/node-api";
import { apiAt, peakMib, processesPerTest, tempDir } from "../support/index.ts";

const start = processesPerTest();

const [GROUPS, PER_POST] = [1_000_000, 100_000];
const BUDGET_MIB = 384;
const range = (length) => Array.from({ length }, (_, index) => index);

test("a million rows load into DuckDB from the CSV, and top and min find the few large ones, in a small budget", async () => {
  const config = {
    sources: { orders: {} },
    sketches: { orders: { source: "orders", type: "hll", key: "order", by: ["shop", "shopper"] } },
  };
  const server = await start("serve", { config, args: ["--memory", `${BUDGET_MIB}MB`] });
  const api = apiAt(server.url);
  const post = (lines) => api.post("orders", Buffer.from(lines.join("\n")));
  for (let at = 0; at < GROUPS; at += PER_POST)
    await post(range(PER_POST).map((index) => `{"shop":${index % 7},"shopper":"s${at + index}","order":0}`));
  // Shopper n × 1,000 also has n % 10 + 1 orders in an eighth shop, and one of them is the same order.
  await post(
    range(1000).map((n) => JSON.stringify({ shop: 7, shopper: `s${1000 * n}`, order: range((n % 10) + 1) })),
  );

  // A row's field is not the first of its group, so the table's own order is of no use.
  const file = join(tempDir(), "rows.csv");
  const response = await fetch(`${server.url}/v1/sketches/orders/count?by=shopper`, {
    headers: { accept: "text/csv" },
  });
  expect([response.status, response.headers.get("sketchd-complete")]).toEqual([200, "true"]);
  await pipeline(response.body, createWriteStream(file));

  const instance = await DuckDBInstance.create();
  const connection = await instance.connect();
  const loaded = await connection.runAndReadAll(`
    SELECT count(*)::INT, count(DISTINCT shopper)::INT,
      count_if(count IS DISTINCT FROM CASE WHEN n % 1000 = 0 THEN n // 1000 % 10 + 1 ELSE 1 END)::INT
    FROM read_csv('${file}') FULL JOIN range(${GROUPS}) AS expected(n) ON shopper = 's' || n`);
  expect(loaded.getRowsJS()).toEqual([[GROUPS, GROUPS, 0]]);
  connection.closeSync();
  instance.closeSync();

  const largest = range(100)
    .map((n) => `s${10_000 * n + 9000}`)
    .sort();
  const shoppersOf = async (query) =>
    (await api.count("orders", query)).rows.map(({ group }) => group.shopper);
  expect(await shoppersOf("by=shopper&top=10")).toEqual(largest.slice(0, 10));
  expect(await shoppersOf("by=shop&by=shopper&min=10")).toEqual(largest);
  await expect(api.count("orders", "by=shopper")).rejects.toThrow("Accept: text/csv");
  expect(peakMib(server.pid)).toBeLessThan(BUDGET_MIB);
}, 240_000);
