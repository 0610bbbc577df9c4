// A standalone server's bitmaps of random 64-bit ids. They fall in two days, and a quarter of them in both.
import assert from "node:assert/strict";
import { randomFillSync } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { apiAt, startRedis, startSketchd, tempDir } from "../../../support/index.ts";
import type { Context, Row } from "../section.ts";
import { batchesOf, bodyOf, duckDb, ITEMS, racesOf, timed } from "./timing.ts";

const DAYS = ["2026-03-01", "2026-03-02", "2026-03-03"];

export async function bitmapRows({ scale, rounds }: Context): Promise<Row[]> {
  const [all, shared] = [1, 1 / 4].map((share) => Math.round(ITEMS * scale * share));
  const ids = randomFillSync(new BigUint64Array(all));
  const middle = Math.round(all / 2);
  const days = [ids.subarray(0, middle + shared), ids.subarray(middle)].map((each) =>
    batchesOf(each.length, (index) => `${each[index]}`),
  );
  const bodies = days.flatMap((batches, day) =>
    batches.map((batch) => Buffer.from(batch.map((id) => `{"ts":"${DAYS[day]}","id":"${id}"}\n`).join(""))),
  );
  const file = join(tempDir(), "ids.ndjson");
  writeFileSync(file, Buffer.concat(bodies));

  // Each round writes to sketches and keys of its own.
  const config = { sources: { none: {} }, sketches: {} };
  for (let round = 0; round < rounds; round++) {
    config.sources[`ids${round}`] = { time: "ts" };
    config.sketches[`ids${round}`] = { source: `ids${round}`, type: "bitmap", key: "id", window: "1d" };
    config.sketches[`copy${round}`] = { source: "none", type: "bitmap", key: "id" };
  }
  const [server, { client: redis, stop }] = [await startSketchd("serve", { config }), await startRedis()];
  const [api, race] = [apiAt(server.url), racesOf(rounds)];
  const post = (path: string, type: string, body) =>
    bodyOf(`${server.url}/v1/${path}`, { method: "POST", headers: { "content-type": type }, body });
  const sets = [0, 1].map((day) => ({ sketch: "ids0", from: DAYS[day], to: DAYS[day + 1] }));
  const hasAll = async (sketch: string) => assert.equal((await api.count(sketch)).count, all);
  let [exported, dumped]: Buffer[] = [];

  const ours = {
    post: timed(
      async (round) => {
        for (const body of bodies) await api.post(`ids${round}`, body);
      },
      (_, round) => hasAll(`ids${round}`),
    ),
    count: timed(
      () => api.count("ids0"),
      ({ count }) => assert.equal(count, all),
    ),
    intersect: timed(
      () => post("compare", "application/json", JSON.stringify({ op: "intersect", sets })),
      (body) => assert.equal(JSON.parse(`${body}`).count, shared),
    ),
    export: timed(
      () => bodyOf(`${server.url}/v1/sketches/ids0/export?format=roaring`),
      (body) => (exported = body),
    ),
    import: timed(
      (round) => post(`sketches/copy${round}/merge?format=roaring`, "application/octet-stream", exported),
      (_, round) => hasAll(`copy${round}`),
    ),
  };
  const theirs = {
    post: timed(
      async (round) => {
        for (const day of [0, 1]) for (const batch of days[day]) await redis.sadd(`${round}:${day}`, batch);
      },
      async (_, round) => assert.equal(await redis.sunionstore("all", `${round}:0`, `${round}:1`), all),
    ),
    count: duckDb(file, "{id: 'UBIGINT'}", "SELECT count(DISTINCT id) FROM t", all),
    intersect: timed(
      () => redis.sintercard(2, "0:0", "0:1"),
      (count) => assert.equal(count, shared),
    ),
    export: timed(
      () => redis.dumpBuffer("all"),
      (body) => (dumped = body),
    ),
    import: timed(
      (round) => redis.restore(`copy${round}`, 0, dumped),
      async (_, round) => assert.equal(await redis.scard(`copy${round}`), all),
    ),
  };
  const of = `of ${all.toLocaleString("en")} random 64-bit ids`;
  try {
    return [
      await race(`Posts ${of}`, ours.post, "Redis SADD", theirs.post),
      await race(`Count ${of}`, ours.count, "DuckDB", theirs.count),
      await race(`Intersection ${of}`, ours.intersect, "Redis SINTERCARD", theirs.intersect),
      await race(`Export ${of}`, ours.export, "Redis DUMP", theirs.export),
      await race(`Import ${of}`, ours.import, "Redis RESTORE", theirs.import),
    ];
  } finally {
    await Promise.all([server.kill(), stop()]);
  }
}
