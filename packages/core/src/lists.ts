/** The list under `key`, which is made if there is none. */
export function listAt<Key, Item>(lists: Map<Key, Item[]>, key: Key): Item[] {
  let list = lists.get(key);
  if (!list) lists.set(key, (list = []));
  return list;
}

/** Like `flat`, which takes several times as long for each item. */
export function flatten<Item>(lists: readonly (readonly Item[])[]): Item[] {
  const all = new Array<Item>(lists.reduce((sum, { length }) => sum + length, 0));
  let end = 0;
  for (const list of lists) for (const item of list) all[end++] = item;
  return all;
}
