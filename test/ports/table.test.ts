import { LIMITS, positionAt } from "@sketchd/core";
import { describeEach, withLeases } from "./implementations.ts";

const text = (value) => value && Buffer.from(value).toString();
const changes = (rows) =>
  Object.entries(rows).map(([key, value]) => [key, value === null ? undefined : Buffer.from(value)]);

async function rowsOf(table, from = "A", to = "{") {
  const rows = [];
  for await (const page of table.range(from, to))
    rows.push(...page.map(([key, value]) => `${key}=${text(value)}`));
  return rows;
}

describeEach("Table", (subject) => {
  /** Gives `use` a way to open a shard's table, and closes whatever it opened. */
  function withTables(use) {
    const { ownership, openTable } = subject.ports;
    return withLeases(ownership, async (leases) => {
      const opened = [];
      try {
        await use(async (shard) => opened[opened.push(await openTable(leases[shard])) - 1]);
      } finally {
        for (const table of opened) await table.close();
      }
    });
  }

  test("starts empty, then shows each commit's rows and offset", () =>
    withTables(async (open) => {
      const table = await open(0);
      expect([table.position.offset, await rowsOf(table)]).toEqual([0, []]);
      await table.commit(changes({ a: "1", b: "2", c: "" }), positionAt(0, 5));
      await table.commit(changes({ a: "3", b: null, never: null }), positionAt(0, 9));
      expect(table.position.offset).toBe(9);
      expect((await table.get(["c", "b", "a", "c"])).map(text)).toEqual(["", undefined, "3", ""]);
      expect(await rowsOf(table)).toEqual(["a=3", "c="]);
    }));

  test("ranges over [from, to) in the order of UTF-8", () =>
    withTables(async (open) => {
      const table = await open(0);
      // In UTF-16 the emoji would come before U+FFFF.
      await table.commit(
        changes({ "k😀": "4", l: "5", "k\uffff": "3", k: "1", "k\0": "2", j: "0" }),
        positionAt(0, 1),
      );
      expect(await rowsOf(table, "k", "l")).toEqual(["k=1", "k\0=2", "k\uffff=3", "k😀=4"]);
      expect(await rowsOf(table, "k", "k")).toEqual([]);
    }));

  test("ranges, a page at a time, over the rows of one moment", () =>
    withTables(async (open) => {
      const table = await open(0);
      const all = (value) => Array.from({ length: 10_000 }, (_, at) => [`row${at}`, Buffer.from(value)]);
      await table.commit(all("old"), positionAt(0, 1));
      const pages = [];
      for await (const page of table.range("row", "rox")) {
        if (pages.push(page) === 1) await table.commit(all("new"), positionAt(0, 2));
      }
      expect(pages.length).toBeGreaterThan(1);
      expect(pages.flat().filter(([, value]) => text(value) === "old")).toHaveLength(10_000);
    }));

  test("restores each shard's rows, deletions and offset after a restart", async () => {
    const large = Array.from({ length: 5 }, (_, at) => [`large${at}`, Buffer.alloc(LIMITS.recordBytes, at)]);
    await withTables(async (open) => {
      const [first, second] = [await open(0), await open(1)];
      await first.commit(changes({ a: "1", b: "2", empty: "" }), positionAt(0, 1));
      await first.commit(changes({ b: null }), positionAt(0, 2));
      await first.commit([], positionAt(0, 2 ** 40));
      await second.commit(large, positionAt(0, 7));
    });
    await subject.restart();
    await withTables(async (open) => {
      const [first, second, third] = [await open(0), await open(1), await open(2)];
      expect([first.position.offset, second.position.offset, third.position.offset]).toEqual([2 ** 40, 7, 0]);
      expect(await rowsOf(first)).toEqual(["a=1", "empty="]);
      const found = await second.get(large.map(([key]) => key));
      expect(found.map((value, at) => large[at][1].equals(value))).toEqual(large.map(() => true));
      expect(await rowsOf(third)).toEqual([]);
    });
  });

  test("fences the table that was opened before", () =>
    withTables(async (open) => {
      const earlier = await open(0);
      await earlier.commit(changes({ a: "1" }), positionAt(0, 1));
      const later = await open(0);
      await expect(earlier.commit(changes({ a: "zombie" }), positionAt(0, 2))).rejects.toMatchObject({
        code: "unavailable",
      });
      await later.commit(changes({ b: "2" }), positionAt(0, 3));
      const last = await open(0);
      expect([last.position.offset, await rowsOf(last)]).toEqual([3, ["a=1", "b=2"]]);
    }));

  test("can't be opened on a lease that has ended, which fences nobody", async () => {
    const [ended] = await withLeases(subject.ports.ownership, async (leases) => leases);
    await subject.restart();
    await withTables(async (open) => {
      const table = await open(0);
      await expect(subject.ports.openTable(ended)).rejects.toMatchObject({ code: "unavailable" });
      await table.commit([], positionAt(0, 1));
      expect(table.position.offset).toBe(1);
    });
  });
});
