import type { LazyList } from "@sketchd/core";

/**
 * Creates each item as it is read. The garbage collector frees such short-lived objects at no cost, whereas it would
 * have to copy objects that waited for a commit.
 */
export function mapLazily<From, Item>(
  items: readonly From[],
  make: (item: From, index: number) => Item,
): LazyList<Item> {
  return {
    length: items.length,
    *[Symbol.iterator](): Generator<Item> {
      for (let index = 0; index < items.length; index++) yield make(items[index]!, index);
    },
  };
}
