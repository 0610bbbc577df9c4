import { jest } from "@jest/globals";
import { PendingCells } from "./pending-cells.ts";

const MiB = 2 ** 20;

function pendingWith(sizes: object) {
  const newFolder = jest.fn(
    () => ({ pendingBytes: 0, pendingCells: 0, memoryBytes: 0, drain: () => [] }) as any,
  );
  const cells = new PendingCells(newFolder);
  return { cells, newFolder, folder: Object.assign(cells.folderFor([]), sizes) };
}

afterEach(() => jest.restoreAllMocks());

test.each([
  [3, 10, false],
  [5, 10, true],
  [5, 50_000, false],
])("whether %i MiB in %i cells are worth a flush is %s", (mib, pendingCells, expected) => {
  expect(pendingWith({ pendingBytes: mib * MiB, pendingCells }).cells.isWorthFlushing).toBe(expected);
});

test("a large folder is kept while drains need it, and replaced once the load has fallen", () => {
  const clock = jest.spyOn(performance, "now").mockReturnValue(0);
  const { cells, newFolder, folder } = pendingWith({ memoryBytes: 20 * MiB });
  const foldersMade = [8 * MiB, 8 * MiB, 1000, 1000, 1000].map((pendingBytes, at) => {
    clock.mockReturnValue(1500 * at);
    Object.assign(folder, { pendingBytes });
    cells.drain(16 * MiB);
    return newFolder.mock.calls.length;
  });
  expect(foldersMade).toEqual([1, 1, 1, 2, 2]);
});

test("a folder that grows large again at once, as for large records, is not replaced at every drain", () => {
  const clock = jest.spyOn(performance, "now").mockReturnValue(0);
  const { cells, newFolder } = pendingWith({});
  const foldersMade = [2100, 2200, 2300, 4200].map((now) => {
    clock.mockReturnValue(now);
    Object.assign(cells.folderFor([]), { memoryBytes: 20 * MiB, pendingBytes: 1000 });
    cells.drain(16 * MiB);
    return newFolder.mock.calls.length;
  });
  expect(foldersMade).toEqual([2, 2, 2, 3]);
});
