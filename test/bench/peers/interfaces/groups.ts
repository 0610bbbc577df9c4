// An HLL of very many groups on Kafka, each with one visitor: its rows, its restore, and its copy to another region.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  apiAt,
  configFile,
  runSketchd,
  tempDir,
  uniqueName,
  until,
  startSketchd,
} from "../../../support/index.ts";
import type { Context, Row } from "../section.ts";
import { deleteTopics } from "../topics.ts";
import { isClose } from "../truth.ts";
import { batchesOf, bodyOf, duckDb, ITEMS, racesOf, timed } from "./timing.ts";

const TIMEOUT_MS = 120_000;
const TOP = 10;
const COLUMNS = "{page: 'VARCHAR', user: 'VARCHAR'}";
const COUNTS = "SELECT page, approx_count_distinct(user) AS count FROM t GROUP BY page";

async function run(...args: string[]): Promise<void> {
  const { code, stderr } = await runSketchd(args);
  assert.equal(code, 0, stderr);
}

/** Returns the times of a restore and of a copy, in ms. With `rows`, it also races DuckDB, and adds the rows. */
async function measure(context: Context, pages: number, rows?: Row[]) {
  const [prefix, dataDir, folder] = [uniqueName("sketchd"), tempDir(), tempDir()];
  const kafkaOf = (name: string) => ({ brokers: context.brokers, prefix: `${prefix}-${name}` });
  const configOf = (name: string, region: string, peer?: string) => ({
    region,
    kafka: kafkaOf(name),
    peers: peer && { [peer]: kafkaOf(peer) },
    sources: { views: {} },
    sketches: { visitors: { source: "views", type: "hll", key: "user", by: ["page"] } },
  });
  const servers = [];
  const start = async (config: object, dataDir = tempDir()) => {
    servers.push(await startSketchd("serve", { config, dataDir }));
    return apiAt(servers.at(-1).url);
  };
  const countOf = (api) => until(() => api.count("visitors"), "the shards", TIMEOUT_MS);
  const hasAll = ({ count }) => assert(isClose(count, pages));

  try {
    const bodies = batchesOf(pages, (user) => `{"page":"/${randomUUID()}","user":"${user}"}\n`).map((lines) =>
      Buffer.from(lines.join("")),
    );
    const eu = configOf("eu", "eu", "us");
    const first = await start(eu, dataDir);
    for (const body of bodies) await first.post("views", body);

    const copy = await timed(async () => {
      const [now, us] = [Date.now(), await start(configOf("us", "us", "eu"))];
      await until(async () => Date.parse((await us.status()).peers.eu.asOf) > now, "the copy", TIMEOUT_MS);
      return countOf(us);
    }, hasAll)(0);
    await servers.pop().kill();

    const [backup, restored, restoredDir] = [join(folder, "backup"), configOf("restored", "eu"), tempDir()];
    await run("backup", backup, "--url", servers[0].url);
    await servers.pop().stop();
    const restore = await timed(async () => {
      await run("restore", backup, "--config", configFile(restored), "--data-dir", restoredDir);
      return countOf(await start(restored, restoredDir));
    }, hasAll)(0);
    if (!rows) return { restore, copy };

    const [file, race, of] = [
      join(folder, "views.ndjson"),
      racesOf(context.rounds),
      `of ${pages.toLocaleString("en")} groups`,
    ];
    writeFileSync(file, Buffer.concat(bodies));
    const csv = timed(
      () =>
        bodyOf(`${servers[0].url}/v1/sketches/visitors/count?by=page`, { headers: { accept: "text/csv" } }),
      (body) => assert.equal(`${body}`.split(",1,1,1\n").length - 1, pages),
    );
    const coldTop = async () => {
      await servers.pop().stop();
      const api = await start(restored, restoredDir);
      await api.caughtUp(TIMEOUT_MS);
      return timed(
        () => api.count("visitors", `by=page&top=${TOP}`),
        ({ rows }) =>
          assert.deepEqual(
            rows.map(({ count }) => count),
            Array(TOP).fill(1),
          ),
      )(0);
    };
    const [sorted, top] = [
      `COPY (${COUNTS} ORDER BY page) TO '/dev/null' (FORMAT csv)`,
      `SELECT sum(count) FROM (${COUNTS} ORDER BY count DESC, page LIMIT ${TOP})`,
    ];
    rows.push(await race(`Counts ${of} as CSV`, csv, "DuckDB", duckDb(file, COLUMNS, sorted, pages)));
    rows.push(
      await race(`Top ${TOP} ${of}, after a restart`, coldTop, "DuckDB", duckDb(file, COLUMNS, top, TOP)),
    );
    return { restore, copy };
  } finally {
    await Promise.all(servers.map(({ kill }) => kill()));
    await deleteTopics(context, prefix);
  }
}

export async function groupRows(context: Context): Promise<Row[]> {
  const [pages, rows]: [number, Row[]] = [Math.round(ITEMS * context.scale), []];
  const [fewer, more] = [await measure(context, Math.round(pages / 10)), await measure(context, pages, rows)];
  const growthOf = (what: string, part: keyof typeof more): Row => ({
    measure: `${what} of ten times the groups`,
    unit: "µs a group",
    sketchd: (1000 * more[part]) / pages,
    peer: { name: "a tenth of the groups", figure: (10_000 * fewer[part]) / pages },
    target: { atMost: 1.5 },
  });
  return [...rows, growthOf("Restore", "restore"), growthOf("A new region's copy", "copy")];
}
