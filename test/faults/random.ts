import { hashStream } from "../../packages/sketch/src/testing/random.ts";

export type Random = ReturnType<typeof seeded>;

export function seeded(seed: number) {
  const next = hashStream(seed);
  const below = (limit: number) => Math.floor((next(1)[0] / 2 ** 32) * limit);
  return {
    below,
    between: (least: number, most: number) => least + below(most - least + 1),
    pick: <Item>(items: readonly Item[]) => items[below(items.length)],
    shuffled: <Item>(items: readonly Item[]) =>
      items
        .map((item) => ({ item, rank: below(2 ** 32) }))
        .sort((a, b) => a.rank - b.rank)
        .map(({ item }) => item),
    /** An independent generator, so that what one task draws doesn't depend on the timing of another. */
    fork: () => seeded(below(2 ** 32)),
  };
}
