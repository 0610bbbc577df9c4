// Moves filters that are stored whole, each as one Bloom message, into pages.
import { type Change, type Entry, listAt } from "@sketchd/core";
import { type LayerShape, readBloom, shareOfLevel } from "@sketchd/sketch";
import type { SketchRows } from "../cells.ts";
import type { Commit } from "../dirty.ts";
import type { FilterKeys } from "../rows.ts";
import type { FilterReader } from "./filter-reader.ts";
import { FilterWriter } from "./filter-writer.ts";
import { HashList } from "./hash-list.ts";

const UPGRADE_BATCH_BYTES = 8 * 2 ** 20;

export interface WholeFilter {
  readonly keys: FilterKeys;
  readonly bytes: Uint8Array;
}

/** Adds each filter to the one in its pages, which is idempotent. The layers of `ownLineage` go on taking keys. */
export async function moveIntoPages(
  filters: readonly WholeFilter[],
  ownLineage: string,
  reader: FilterReader,
  commit: Commit,
): Promise<void> {
  const writers: FilterWriter[] = [];
  const shareOf = ({ lineage, level }: LayerShape): number =>
    lineage === ownLineage ? shareOfLevel(level) : 0;
  async function* addLayers(): AsyncGenerator<Change[]> {
    for (const { keys, bytes } of filters) {
      const [head] = await reader.heads([keys]);
      const { options, layers } = readBloom(bytes);
      writers.push(new FilterWriter(reader, keys, head, options));
      yield* writers.at(-1)!.addSlices(
        layers.toSorted((a, b) => a.level - b.level),
        shareOf,
      );
    }
  }
  async function* addHashes(): AsyncGenerator<Change[]> {
    for (const [index, writer] of writers.entries()) {
      const { options, hashes } = readBloom(filters[index]!.bytes);
      const added = HashList.of(hashes);
      yield* writer.addHashes(added, () => Promise.resolve(options.capacity));
      added.release();
    }
  }
  await commit(addLayers());
  await commit(addHashes());
  for (const { keys } of filters) reader.forget(keys);
}

/** Upgrades a sketch's filters from format 1, a few at a time. A filter's pieces are deleted last, and all at once. */
export async function upgradeFormat1(
  { keys, table, windows }: SketchRows,
  ownLineage: string,
  reader: FilterReader,
  commit: Commit,
): Promise<void> {
  const pieces = new Map<number, Entry[]>();
  let bytes = 0;
  const upgrade = async (): Promise<void> => {
    const filters = Array.from(pieces, ([window, rows]) => ({
      keys: keys.filter(window),
      bytes: Buffer.concat(rows.map(([, piece]) => piece)),
    }));
    const tombstones = [...pieces.values()].map((rows) => rows.map(([key]): Change => [key, undefined]));
    pieces.clear();
    bytes = 0;
    await moveIntoPages(filters, ownLineage, reader, commit);
    await commit(tombstones);
  };
  for await (const page of table.range(...keys.between("piece", windows.horizon, Infinity))) {
    for (const row of page) {
      const window = keys.windowOf(row[0]);
      if (bytes >= UPGRADE_BATCH_BYTES && !pieces.has(window)) await upgrade();
      listAt(pieces, window).push(row);
      bytes += row[1].length;
    }
  }
  if (pieces.size > 0) await upgrade();
}
