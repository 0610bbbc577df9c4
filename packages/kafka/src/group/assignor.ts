export interface Claims {
  /** Partitions that the member still works on. */
  readonly owned: readonly number[];
  /** Partitions that it would like back. */
  readonly former: readonly number[];
}

/**
 * Shares partitions evenly and moves as few as it can; the result has one list for each member, in order.
 * A partition that must move goes to nobody in this round. Its owner sees it missing, lets go and joins again,
 * and the next round hands it out. So no partition is given to one member while another works on it.
 */
export function assign(members: readonly Claims[], partitionCount: number): number[][] {
  const owners = new Map<number, number>();
  for (const partition of members.flatMap(({ owned }) => owned)) {
    owners.set(partition, (owners.get(partition) ?? 0) + 1);
  }
  const free = new Set(Array.from({ length: partitionCount }, (_, partition) => partition));
  for (const partition of owners.keys()) free.delete(partition);

  const shares = members.map(({ owned, former }) => ({
    partitions: owned.filter((one) => one < partitionCount && owners.get(one) === 1).sort((a, b) => a - b),
    wanted: former.filter((one) => free.has(one)),
    quota: Math.floor(partitionCount / members.length),
  }));

  // The odd partitions go to those who would otherwise have to give one up.
  const richestFirst = shares.toSorted(
    (a, b) => b.partitions.length - a.partitions.length || b.wanted.length - a.wanted.length,
  );
  for (const share of richestFirst.slice(0, partitionCount % members.length)) share.quota++;

  const fill = ({ partitions, quota }: (typeof shares)[number], offered: Iterable<number>): void => {
    for (const partition of offered) {
      if (partitions.length >= quota) return;
      if (free.delete(partition)) partitions.push(partition);
    }
  };
  for (const share of shares) fill(share, share.wanted);
  for (const share of shares) fill(share, free);
  return shares.map(({ partitions, quota }) => partitions.slice(0, quota));
}
