// Fills a new stage's tables from a backup's sections.
//
// An event's shard is a hash modulo the shard count. So with a multiple of the old count, each new shard (a child) gets
// a part of the events of one old shard (its parent). It takes that parent's source positions, and the ids of its part.
import {
  decodeForwarderCommit,
  type DedupeDefinition,
  type DedupePorts,
  type Entry,
  everyShard,
  type Lease,
  SketchdError,
} from "@sketchd/core";
import { EventPacker } from "@sketchd/fold";
import type { pb } from "@sketchd/proto";
import { isIdKey } from "../forwarder/row-keys.ts";
import { ChildTables } from "./child-tables.ts";
import { restoredInputsOf } from "./restored-inputs.ts";
import { idsOfRow } from "./saved-ids.ts";
import { SavedShard } from "./saved-shard.ts";

type Records = AsyncIterable<pb.BackupRecord>;

export class StageRestore {
  readonly definition: DedupeDefinition;
  readonly #parents: readonly SavedShard[];

  private constructor(definition: DedupeDefinition, parents: readonly SavedShard[]) {
    this.definition = definition;
    this.#parents = parents;
  }

  /** Reads a backup of `savedShards` shards, and refuses it unless it has the whole stage in a form that fits. */
  static async check(
    definition: DedupeDefinition,
    savedShards: number,
    backup: Records,
  ): Promise<StageRestore> {
    const what = (shard: number): string => `shard ${shard} of dedupe "${definition.name}"`;
    const packer = new EventPacker(definition, savedShards);
    const parents = new Map<number, SavedShard>();
    for await (const { shard, rows } of rowsOf(definition.name, backup)) {
      if (!rows && (parents.has(shard) || shard >= savedShards))
        throw new SketchdError("unreadable", `the backup has a section too many, for ${what(shard)}`);
      if (!rows) parents.set(shard, new SavedShard(`the backup of ${what(shard)}`));
      for (const row of rows ?? []) {
        if (!isIdKey(row[0])) parents.get(shard)!.add(row);
        else if (!belongsTo(shard, row, packer)) {
          // A backup of stopped processes has only the configuration's word for these settings.
          const problem = `the backup of ${what(shard)} has ids that belong to another shard`;
          throw new SketchdError(
            "unreadable",
            `${problem}; make it with the order and the shards that the stage ran with`,
          );
        }
      }
    }
    const all = Array.from({ length: savedShards }, (_, shard) => {
      if (!parents.has(shard)) throw new SketchdError("unreadable", `the backup lacks ${what(shard)}`);
      return parents.get(shard)!;
    });
    return new StageRestore(definition, all);
  }

  /** Set if a shard had lost its state before the backup. It goes on refusing to forward. */
  get isRefusing(): boolean {
    return this.#parents.some(({ refusal }) => refusal);
  }

  /** Set if no shard had read anything, as when the stage had never run. */
  get isEmpty(): boolean {
    return this.#parents.every(({ inputs }) => inputs.size === 0);
  }

  /** The entry that claims the state topic, and tells the routers where to start. */
  catalogEntry({ stateId }: DedupePorts): pb.CatalogEntry.$Properties {
    return {
      dedupeState: { name: this.definition.name, id: stateId },
      restoredInputs: restoredInputsOf(this.#parents),
    };
  }

  /** Refuses topics that an earlier stage of this name has written to. */
  async requireEmpty(ports: DedupePorts, shards: number, signal: AbortSignal): Promise<void> {
    const all = everyShard({ shards });
    let isUsed = (await ports.routed.ends(all)).some((end) => end > 0);
    for (let shard = 0; shard < shards && !isUsed; shard++) {
      for await (const { changes } of ports.changelog(shard, signal))
        if ((isUsed = changes.length > 0)) break;
    }
    if (!isUsed) return;
    const { name } = this.definition;
    const fix = `restore under another kafka.prefix, or delete the topics that end in dedupe-${name}-routed and dedupe-${name}-state`;
    throw new SketchdError("bad_config", `dedupe "${name}" has already run under this kafka.prefix; ${fix}`);
  }

  /** Reads the backup again, and writes the tables. It is idempotent. `shards` must be a multiple of the saved count. */
  async write(
    ports: DedupePorts,
    shards: number,
    backup: Records,
    leaseOf: (shard: number) => Lease,
  ): Promise<void> {
    // A forwarder refuses a table that is behind its group's commit, which may be left from an earlier stage.
    const commits = [...(await ports.shards.committed()).values()].filter(({ metadata }) => metadata);
    const sequenceMin = Math.max(
      0,
      ...commits.map(({ metadata }) => decodeForwarderCommit(metadata).sequence),
    );
    const packer = new EventPacker(this.definition, shards);
    let children: ChildTables | undefined;
    try {
      for await (const { shard: parent, rows } of rowsOf(this.definition.name, backup)) {
        if (rows) await children!.addIds(rows.filter(([key]) => isIdKey(key)));
        else {
          await children?.finish(sequenceMin);
          children = new ChildTables(this.#parents[parent]!, packer, ports.routed.id);
          for (let shard = parent; shard < shards; shard += this.#parents.length)
            children.add(shard, await ports.openTable(leaseOf(shard)));
        }
      }
      await children?.finish(sequenceMin);
    } finally {
      await children?.close();
    }
  }
}

function belongsTo(shard: number, row: Entry, packer: EventPacker): boolean {
  const ids = idsOfRow(row);
  for (let index = 0; index < ids.length; index++) if (packer.shardOf(ids.id(index)) !== shard) return false;
  return true;
}

/** Yields a stage's rows. Each section begins with an item that has none. */
async function* rowsOf(name: string, backup: Records): AsyncGenerator<{ shard: number; rows?: Entry[] }> {
  let shard: number | undefined;
  for await (const { section, rows } of backup) {
    if (section) shard = section.dedupe === name ? (section.shard ?? 0) : undefined;
    if (shard === undefined) continue;
    if (section) yield { shard };
    if (rows)
      yield {
        shard,
        rows: (rows.rows ?? []).flatMap(({ key, value }): Entry[] => (value ? [[key ?? "", value]] : [])),
      };
  }
}
