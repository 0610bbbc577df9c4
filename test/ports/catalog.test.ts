import { Catalog } from "@sketchd/core";
import { parseConfig } from "@sketchd/runtime";
import { openDisk, openLocalLog } from "@sketchd/store";
import { tempDir, uniqueName } from "../support/index.ts";

let disk, log;
beforeAll(async () => (disk = await openDisk(tempDir())));
beforeEach(async () => (log = await openLocalLog(disk.store(uniqueName("catalog")))));
afterAll(() => disk.close());

const { signal } = new AbortController();
const VISITORS = { source: "clicks", type: "hll", key: "user", window: "1h", where: { a: [1, 2], b: true } };

function declare(sketches, { shards = 4, fields = {} } = {}) {
  const config = parseConfig(JSON.stringify({ sources: { clicks: { fields } }, sketches }), "test");
  return new Catalog(log)
    .declare({ ...config, layout: { ...config.layout, shards } }, signal)
    .then((all) => all.map(({ id }) => id));
}

test("an id is stored, so it never changes", async () => {
  expect(await declare({ visitors: VISITORS })).toEqual(["FVzDjUmnW6"]);
});

test("another spelling of the same meaning, or another retain, keeps the id", async () => {
  const ids = await declare({ visitors: VISITORS });
  const respelt = {
    ...VISITORS,
    key: "who",
    window: "60m",
    retain: "30d",
    retainWas: "forever",
    where: { b: "true", a: ["2", 1] },
  };
  expect(await declare({ visitors: respelt }, { fields: { who: "user" } })).toEqual(ids);
});

test("another meaning or shard count is refused, with the difference and the fix", async () => {
  await declare({ visitors: VISITORS });
  await expect(declare({ visitors: { ...VISITORS, window: "30m" } })).rejects.toThrow(
    /"visitors" is stored with window "1h", not "30m"; .*sketchd drop visitors --yes/,
  );
  await expect(declare({ visitors: VISITORS }, { fields: { user: "id" } })).rejects.toThrow(
    'key [["user"]], not [["id"]]',
  );
  await expect(declare({ visitors: VISITORS }, { shards: 8 })).rejects.toThrow("set kafka.shards back to 4");
});

test("of processes that start together with different meanings, exactly one wins", async () => {
  const starts = ["1h", "2h", "3h"].map((window) => declare({ visitors: { ...VISITORS, window } }));
  const outcomes = (await Promise.allSettled(starts)).map(({ status }) => status);
  expect(outcomes.sort()).toEqual(["fulfilled", "rejected", "rejected"]);
});

test("a dropped name is free, and comes back under a new id", async () => {
  const [id] = await declare({ visitors: VISITORS });
  const catalog = new Catalog(log);
  await catalog.drop("visitors", signal);
  expect(catalog.isDropped(id)).toBe(true);
  await expect(catalog.drop("visitors", signal)).rejects.toThrow('no sketch "visitors" is stored');
  expect(await declare({ visitors: VISITORS })).not.toEqual([id]);
});

test("stored sketches count towards a source's limit, since their positions are still kept", async () => {
  await declare(Object.fromEntries(Array.from({ length: 32 }, (_, index) => [`s${index}`, VISITORS])));
  await expect(declare({ more: VISITORS })).rejects.toThrow("would have over 32 sketches");
});
