// The records of a backup that is made from stopped processes' mirrors.
import { asBackup, type BackupRecords, type Rows, SketchdError } from "@sketchd/core";
import { backUpStageMirror, hasStageState } from "@sketchd/dedupe";
import { dumpTable, readDeletions, readShardState, savedAtOf } from "@sketchd/merger";
import { pb } from "@sketchd/proto";
import type { Config } from "@sketchd/runtime";
import { type Directory, newestMirrors } from "./newest-mirrors.ts";
import { rebuildCatalog } from "./rebuilt-catalog.ts";

const NO_ROWS: Rows = {
  get: (keys) => Promise.resolve(keys.map(() => undefined)),
  async *range() {},
};

export function backupOfMirrors(
  config: Config,
  directories: readonly Directory[],
  note: (line: string) => void,
): BackupRecords {
  const { shards } = config.layout;
  async function* contents(): BackupRecords {
    const tables = await newestMirrors(directories, {
      folder: "mirror",
      shards,
      owner: "the mergers",
      // A mirror that was still being filled from Kafka may not have come to its state row.
      isWhole: async (rows, shard) => (await readShardState(rows, shard)) !== undefined,
      // A restore gives an empty shard a gap. A refusal would lose the other shards too, if this is the last copy.
      inPlaceOfPartial(shard, directory) {
        const problem = `${directory} stopped while it was catching up on shard ${shard}, so it has no whole checkpoint of it.`;
        note(`${problem} If you have the directory of that shard's last owner, back up again with it.`);
        return NO_ROWS;
      },
    });
    if (!tables) {
      const problem = "no directory has a merger's mirrors";
      throw new SketchdError(
        "bad_config",
        `${problem}; for a standalone directory, give a configuration with no kafka section`,
      );
    }
    const states = await Promise.all(tables.map(readShardState));
    const deletions = (await Promise.all(tables.map(readDeletions))).flat();
    const entries = rebuildCatalog(
      config,
      states.flatMap((state) => state ?? []),
      deletions,
      note,
    );
    describeCheckpoints(states).forEach(note);

    const stages = new Map<string, Rows[]>();
    for (const { name } of config.dedupes) {
      const search = { folder: `dedupe/${name}`, shards, owner: `dedupe "${name}"`, isWhole: hasStageState };
      const mirrors = await newestMirrors(directories, search);
      if (mirrors) stages.set(name, mirrors);
      else note(`Dedupe "${name}" is left out: no directory has its mirrors.`);
    }

    for (const [shard, table] of tables.entries()) yield* dumpTable(table, shard);
    for (const [name, mirrors] of stages)
      for (const [shard, mirror] of mirrors.entries()) yield* backUpStageMirror(name, shard, mirror);
    for (const entry of entries) yield { catalogEntry: pb.CatalogEntry.encode(entry).finish() };
  }
  return asBackup({ shards }, contents());
}

function describeCheckpoints(states: readonly (pb.ShardState | undefined)[]): string[] {
  const empty = states.flatMap((state, shard) => (state ? [] : shard));
  const oldest = savedAtOf(states.flatMap((state) => state ?? []));
  const since = oldest === undefined ? "" : ` The oldest is from ${new Date(oldest).toISOString()}.`;
  return [
    `A mirror has what its shard had at its last checkpoint.${since}`,
    ...(empty.length > 0
      ? [`These shards have no checkpoint, and are empty in the backup: ${empty.join(", ")}.`]
      : []),
  ];
}
