import { positionAt } from "@sketchd/core";
import fc from "fast-check";
import { storesPerFile } from "../testing/tables.ts";
import { OverlayTable } from "./overlay-table.ts";

const newStore = storesPerFile();

/** Pages of two rows, so that few rows cross many page ends. */
const inSmallPages = (rows) => ({
  ...rows,
  async *range(from, to) {
    for await (const page of rows.range(from, to))
      for (let at = 0; at < page.length; at += 2) yield page.slice(at, at + 2);
  },
});

async function pagesIn(rows) {
  const pages = [];
  for await (const page of rows.range("", "~")) pages.push(page.map(([key, value]) => [key, [...value]]));
  return pages;
}

// UTF-8 and JavaScript sort the last two characters differently.
const keys = fc
  .array(fc.constantFrom("a", "\uffff", "😀"), { maxLength: 2 })
  .map((parts) => `k${parts.join("")}`);
const changes = fc.array(
  fc.tuple(keys, fc.option(fc.uint8Array({ maxLength: 2 }), { nil: undefined, freq: 2 })),
  {
    maxLength: 20,
    size: "max",
  },
);

test("an overlay reads like a store with the same commits, leaves its snapshot alone, and removes its rows", async () => {
  const check = async (stored, committed, later) => {
    const [mirror, scratch, twin] = [newStore(), newStore(), newStore()];
    await Promise.all([mirror.write(stored), twin.write([...stored, ...committed])]);
    const snapshot = { ...inSmallPages(mirror.snapshot()), position: positionAt(0), revision: 1 };
    const table = new OverlayTable(snapshot, inSmallPages(scratch));
    await Promise.all([table.commit(committed, positionAt(0, 1)), mirror.write(later)]);

    const pages = await pagesIn(table);
    expect(pages.flat()).toEqual((await pagesIn(twin)).flat());
    expect(pages).not.toContainEqual([]);
    const asked = [...stored, ...committed, ...later].map(([key]) => key);
    const values = async (rows) => (await rows.get(asked)).map((value) => value && [...value]);
    expect(await values(table)).toEqual(await values(twin));
    expect(table.redirectTo({ revision: 1 })).toBe(false);

    await table.close();
    expect(await pagesIn(scratch)).toEqual([]);
    await expect(table.get(["k"])).rejects.toMatchObject({ code: "unavailable" });
  };
  await fc.assert(fc.asyncProperty(changes, changes, changes, check), { numRuns: 40 });
});

test("a scan that began before a promotion ends before the snapshot is closed", async () => {
  const events = [];
  async function* range() {
    for (const key of ["a", "b"]) yield (events.push(key), [[key, new Uint8Array()]]);
  }
  const close = async () => void events.push("closed");
  const table = new OverlayTable({ range, close, position: positionAt(0), revision: 1 }, newStore());
  for await (const [[key]] of table.range("", "~"))
    if (key === "a") expect(table.redirectTo({ revision: 1, close: async () => {} })).toBe(true);
  await table.close();
  expect(events).toEqual(["a", "b", "closed"]);
});
