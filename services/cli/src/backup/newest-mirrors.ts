// Finds each shard's newest mirror. A directory keeps the mirror of a shard that has moved away, so several may have one.
import { everyShard, LIMITS, type Rows, SketchdError } from "@sketchd/core";
import { readMirrorPosition } from "@sketchd/kafka";
import type { Disk } from "@sketchd/store";

export interface Directory {
  readonly name: string;
  readonly disk: Disk;
}

interface Search {
  /** The mirrors' folder in a data directory, such as "mirror". */
  readonly folder: string;
  readonly shards: number;
  /** Whose mirrors they are, for errors, such as "the mergers". */
  readonly owner: string;
  /** A mirror that passes is preferred to a newer one that doesn't. */
  readonly isWhole?: (rows: Rows, shard: number) => Promise<boolean>;
  /** Gives the rows to use if a shard's best mirror stopped while it was catching up. Without it, that is refused. */
  readonly inPlaceOfPartial?: (shard: number, directory: string) => Rows;
}

/** Resolves with a mirror for each shard, or undefined if the directories have none at all. Refuses if they have only some. */
export async function newestMirrors(
  directories: readonly Directory[],
  { folder, shards, owner, isWhole, inPlaceOfPartial }: Search,
): Promise<Rows[] | undefined> {
  const newest = new Map<
    number,
    { name: string; rows: Rows; whole: boolean; isPartial: boolean; offset: number }
  >();
  let first: { name: string; topicId: string } | undefined;
  for (const { name, disk } of directories) {
    for (let shard = 0; shard < LIMITS.shards; shard++) {
      const rows = disk.store(`${folder}/${shard}`);
      const position = await readMirrorPosition(rows);
      if (!position) continue;
      const { topicId, offset } = position.state;
      if (offset > 0 && topicId !== (first ??= { name, topicId }).topicId)
        refuse(`${first.name} and ${name} have mirrors of different installations; leave one out`);
      if (shard >= shards) refuse(`${name} has shard ${shard} of ${owner}, but kafka.shards is ${shards}`);
      const { isPartial } = position;
      const whole = !isPartial && ((await isWhole?.(rows, shard)) ?? true);
      const best = newest.get(shard);
      if (!best || (whole === best.whole ? offset > best.offset : whole))
        newest.set(shard, { name, rows, whole, isPartial, offset });
    }
  }
  if (newest.size === 0) return undefined;
  const all = everyShard({ shards });
  const missing = all.filter((shard) => !newest.has(shard));
  if (missing.length > 0) {
    const problem = `no directory has ${missing.length === 1 ? "shard" : "shards"} ${missing.join(", ")} of ${owner}`;
    refuse(`${problem}; give a --data-dir for each process, and check kafka.shards`);
  }
  return all.map((shard) => {
    const { name, rows, isPartial } = newest.get(shard)!;
    if (!isPartial) return rows;
    const problem = `${name} stopped while it was catching up on shard ${shard} of ${owner}`;
    return (
      inPlaceOfPartial?.(shard, name) ?? refuse(`${problem}; add the --data-dir of that shard's last owner`)
    );
  });
}

function refuse(problem: string): never {
  throw new SketchdError("bad_config", problem);
}
