/**
 * Merges sorted sequences of pages into one, and holds one page of each at a time. No source may have two equal items.
 * Equal items of different sources then come in the same page. A source is read only when its page is used up.
 */
export async function* mergeSorted<Item>(
  sources: readonly AsyncIterator<readonly Item[]>[],
  compare: (a: Item, b: Item) => number,
): AsyncGenerator<Item[]> {
  let readers = sources.map((source) => ({ source, page: [] as readonly Item[], at: 0 }));
  for (;;) {
    const refills = readers
      .filter(({ page, at }) => at === page.length)
      .map(async (reader) => {
        let next;
        do next = await reader.source.next();
        while (!next.done && next.value.length === 0);
        [reader.page, reader.at] = [next.done ? [] : next.value, 0];
      });
    await Promise.all(refills);
    readers = readers.filter(({ page }) => page.length > 0);
    if (readers.length === 0) return;

    // No unread page can have an item up to the least of these pages' last ones.
    const bound = readers.map(({ page }) => page.at(-1)!).reduce((a, b) => (compare(a, b) <= 0 ? a : b));
    const items: Item[] = [];
    for (const reader of readers) {
      const { page } = reader;
      while (reader.at < page.length && compare(page[reader.at]!, bound) <= 0) items.push(page[reader.at++]!);
    }
    // V8's sort merges the runs that it finds.
    yield readers.length > 1 ? items.sort(compare) : items;
  }
}
