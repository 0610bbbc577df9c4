// Fills a temporary table, guards it, and asks for rows that do and don't exist.
import { Redis } from "ioredis";
import pg from "pg";
import { Filter } from "./filter.ts";
import { Guard } from "./guard.ts";

const {
  SKETCHD_URL = "http://127.0.0.1:7480",
  REDIS_URL = "redis://127.0.0.1:6379",
  DATABASE_URL,
} = process.env;
const ROWS = 100_000;

// Keep exactly one connection open, since a temporary table is visible only to the connection that created it.
const database = new pg.Pool({ connectionString: DATABASE_URL, max: 1, idleTimeoutMillis: 0 });
const cache = new Redis(REDIS_URL, { keyPrefix: `cache-guard-${Date.now()}:` });
const guard = new Guard(database, cache, new Filter(SKETCHD_URL));

await database.query("CREATE TEMPORARY TABLE products (id text PRIMARY KEY, name text NOT NULL)");
await database.query("INSERT INTO products SELECT 'p' || n, 'Product ' || n FROM generate_series(1, $1) n", [
  ROWS,
]);
await guard.load();
await guard.insert({ id: "new", name: "Just added" });
console.log(await guard.get(["p7", "new", "nope"]));

let reads = 0;
database.on("acquire", () => reads++);
for (let n = 0; n < 1000; n++) await guard.get([`absent-${n}`]);
console.log(`${reads} of 1000 requests for absent rows reached PostgreSQL`);

cache.disconnect();
await database.end();
