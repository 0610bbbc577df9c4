// A bitmap cell that is many times larger than a Kafka record. Each test continues from the one before.
import { Bitmap, idsOf } from "@sketchd/sketch";
import { apiAt, createScope, describeWith, sharedKafka } from "../support/index.ts";
import { createWorld, join, type Region } from "./regions.ts";

const sketches = {
  accounts: { source: "clicks", type: "bitmap", key: "accounts", by: ["page"], window: "1d" },
};
const IDS_PER_EVENT = 500;

const scattered = (from: number, to: number) =>
  Array.from({ length: to - from }, (_, i) => BigInt.asUintN(64, BigInt(from + i) * 0x9e3779b97f4a7c15n));

function eventsOf(page: string, ids: bigint[]) {
  return Array.from({ length: Math.ceil(ids.length / IDS_PER_EVENT) }, (_, id) => ({
    id,
    page,
    ts: "2026-03-01T10:00:00Z",
    accounts: ids.slice(id * IDS_PER_EVENT, (id + 1) * IDS_PER_EVENT).map(String),
  }));
}

describeWith(["java", "kafka"], "bitmaps on Kafka", () => {
  const scope = createScope();
  let eu: Region, us: Region;
  const large = scattered(0, 200_000);
  const pages = ["/a", "/b", "/c", "/d", "/e"];

  async function send(region: Region, page: string, ids: bigint[]) {
    const events = eventsOf(page, ids);
    for (let at = 0; at < events.length; at += 50) await region.send(events.slice(at, at + 50));
  }

  async function expectJust(url: string, ids: bigint[]) {
    const response = await fetch(`${url}/v1/sketches/accounts/export?format=roaring&where.page=/large`);
    const expected = Bitmap.decode(Bitmap.encodeIds(idsOf(ids))).toRoaring();
    expect(Buffer.compare(Buffer.from(await response.arrayBuffer()), expected)).toBe(0);
    const { present } = await apiAt(url).contains("accounts", [`${ids[1]}`, `${ids.at(-1)}`, 1]);
    expect(present).toEqual([true, true, false]);
  }

  beforeAll(async () => {
    const world = await createWorld(scope, sketches);
    [eu, us] = await Promise.all(["eu", "us"].map((name) => world.region(name, sharedKafka())));
  });
  afterAll(scope.close);

  test("a cell larger than a record is restored from the state topic alone", async () => {
    await Promise.all([eu.serve(), send(eu, "/large", large.slice(0, -1000))]);
    for (const [index, page] of pages.entries()) await send(eu, page, scattered(-10, 10 * index));
    await eu.trim();
    await eu.post(eventsOf("/large", large.slice(-1000)));
    // These last ids stay in the cell's root row, above its chunks.
    await eu.trim();
    await eu.server.stop();

    const onNewDisk = await eu.startRole("serve");
    await apiAt(onNewDisk.url).caughtUp();
    await expectJust(onNewDisk.url, large);
    await onNewDisk.stop();
  });

  test("a second region copies it, and both end with the same bytes", async () => {
    join(eu, us);
    const theirs = scattered(199_000, 203_000);
    await Promise.all([eu.serve(), us.serve(), send(us, "/large", theirs)]);
    await Promise.all([eu.caughtUp(us), us.caughtUp(eu)]);
    for (const { server } of [eu, us]) await expectJust(server.url, [...large, ...theirs]);
    expect(await us.api.count("accounts", "step=1d")).toMatchObject({
      exact: true,
      rows: [{ count: 203_010 }],
    });
  });

  test("compare spans shards, and reports how fresh each region is", async () => {
    const sets = [pages, "/large"].map((page) => ({ sketch: "accounts", where: { page } }));
    const response = await fetch(`${us.server.url}/v1/compare`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ op: "intersect", sets, maxLag: "1m" }),
    });
    expect(await response.json()).toMatchObject({
      count: 40,
      exact: true,
      asOf: expect.any(String),
      peers: { eu: expect.any(String) },
      sets: [{ count: 50 }, { count: 203_000 }],
    });
  });
});
