import { type Change, type Entry, positionAt, type Table } from "@sketchd/core";
import type { EventPacker } from "@sketchd/fold";
import { generationOf } from "../forwarder/row-keys.ts";
import { BlockWriter } from "../ids/block-writer.ts";
import { idsOfRow } from "./saved-ids.ts";
import type { SavedShard } from "./saved-shard.ts";

/** Ids are committed whenever they have this many bytes. In memory they take a few times as much. */
const WAITING_BYTES_MAX = 4 * 1024 * 1024;

interface Child {
  readonly table: Table;
  /** By generation. */
  readonly writers: Map<number, BlockWriter>;
}

/** Writes the tables of the new shards that take over one old shard's events. */
export class ChildTables {
  readonly #parent: SavedShard;
  readonly #packer: EventPacker;
  readonly #routedId: string;
  /** By shard. */
  readonly #children = new Map<number, Child>();
  #waitingBytes = 0;

  /** `packer` has the new shard count, and `routedId` is Kafka's id of the new routed topic. */
  constructor(parent: SavedShard, packer: EventPacker, routedId: string) {
    this.#parent = parent;
    this.#packer = packer;
    this.#routedId = routedId;
  }

  add(shard: number, table: Table): void {
    this.#children.set(shard, { table, writers: new Map() });
  }

  async addIds(rows: readonly Entry[]): Promise<void> {
    for (const row of rows) {
      const generation = generationOf(row[0]);
      if (this.#parent.hasExpired(generation)) continue;
      const ids = idsOfRow(row);
      for (let index = 0; index < ids.length; index++) {
        const { writers } = this.#children.get(this.#packer.shardOf(ids.id(index)))!;
        if (!writers.has(generation)) writers.set(generation, new BlockWriter(generation));
        writers.get(generation)!.add(ids, index);
      }
      this.#waitingBytes += ids.byteLength;
    }
    if (this.#waitingBytes >= WAITING_BYTES_MAX) await this.#commit();
  }

  /** Writes the rest of each table, with a sequence number of at least `sequenceMin`, and closes it. */
  async finish(sequenceMin: number): Promise<void> {
    await this.#commit(({ writers }, index) => {
      const ids = new Map(Array.from(writers, ([generation, { count }]) => [generation, count]));
      return this.#parent.rowsOfChild({ ids, hasTotals: index === 0, sequenceMin });
    });
    await this.close();
  }

  async close(): Promise<void> {
    for (const { table } of this.#children.values()) await table.close();
  }

  async #commit(otherRowsOf?: (child: Child, index: number) => Change[]): Promise<void> {
    this.#waitingBytes = 0;
    await Promise.all(
      Array.from(this.#children, ([shard, child], index) => {
        const blocks = [...child.writers.values()].flatMap((writer) => writer.takeRows());
        const rows = [...blocks, ...(otherRowsOf?.(child, index) ?? [])];
        return child.table.commit(rows, { ...positionAt(shard), topicId: this.#routedId });
      }),
    );
  }
}
