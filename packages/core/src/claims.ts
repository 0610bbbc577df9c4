import { pb } from "@sketchd/proto";
import { decodeVersioned } from "./format.ts";
import type { LogReader, LogSlice } from "./ports/log.ts";

export const CATALOG_PARTITION = 0;
/** The region of an installation that has never been given one. */
export const DEFAULT_REGION = "local";

/** What a catalog's log comes to, this region's or a peer's. Of two claims the earlier holds. */
export class Claims {
  shards: number | undefined;
  region: string | undefined;
  /** By name. */
  readonly sketches = new Map<string, pb.Declaration>();
  readonly droppedIds = new Set<string>();
  /** The meaning of each dedupe stage, by name. */
  readonly dedupes = new Map<string, string>();
  readonly #log: LogReader;
  #offset = 0;

  constructor(log: LogReader) {
    this.#log = log;
  }

  async catchUp(signal: AbortSignal): Promise<void> {
    const [end = 0] = await this.#log.ends([CATALOG_PARTITION]);
    if (this.#offset >= end) return;
    for await (const slice of this.#log.read(CATALOG_PARTITION, this.#offset, signal)) {
      this.#apply(slice);
      if (this.#offset >= end) return;
    }
    signal.throwIfAborted();
  }

  async follow(signal: AbortSignal): Promise<void> {
    for await (const slice of this.#log.read(CATALOG_PARTITION, this.#offset, signal)) this.#apply(slice);
  }

  #apply({ records, next }: LogSlice): void {
    for (const { value, offset } of records) {
      const entry = decodeVersioned(pb.CatalogEntry, value, `catalog entry ${offset}`);
      if (entry.shards) this.shards ??= entry.shards;
      if (entry.region) this.region ??= entry.region;
      if (entry.declared) this.#claim(new pb.Declaration(entry.declared));
      if (entry.dropped) this.#release(entry.dropped);
      if (entry.dedupe) {
        const { name, meaning } = new pb.Declaration(entry.dedupe);
        if (!this.dedupes.has(name)) this.dedupes.set(name, meaning);
      }
    }
    this.#offset = next;
  }

  #claim(declaration: pb.Declaration): void {
    if (this.sketches.has(declaration.name) || this.droppedIds.has(declaration.id)) return;
    this.sketches.set(declaration.name, declaration);
  }

  #release(id: string): void {
    this.droppedIds.add(id);
    for (const [name, declaration] of this.sketches) if (declaration.id === id) this.sketches.delete(name);
  }
}
