import {
  emptyTally,
  forEachCell,
  type RecordBatch,
  type Sketch,
  type SketchDelta,
  type Tally,
} from "@sketchd/core";
import type { Hashes } from "@sketchd/sketch";
import { type Bookmark, EventFolder } from "../index.ts";
import { sketchOf } from "./definitions.ts";

export const NOW = Date.parse("2026-03-01T12:00:00Z");
export const LAYOUT = { region: "local", peers: [], shards: 4 };

/** A sketch whose cells are just their hashes, so that a test sees exactly what was extracted. */
export function listing(changes: Partial<Sketch> = {}, shardBy: "group" | "key" = "group"): Sketch {
  const sketch = sketchOf("hll", changes);
  const fold = (_sketch: unknown, _layout: unknown, hashes: Hashes) => new Uint8Array(hashes.slice().buffer);
  return { ...sketch, type: { ...sketch.type, storage: { ...sketch.type.storage, shardBy }, fold } };
}

/** Returns the distinct hashes in hex, sorted. */
export function hexOf(hashes: Hashes | Uint8Array): string[] {
  const hex = Buffer.from(hashes.buffer, hashes.byteOffset, hashes.byteLength).toString("hex");
  return [...new Set(hex.match(/.{16}/g))].sort();
}

export function cellsOf(deltas: Map<number, SketchDelta[]>, sketch: Sketch) {
  const cells: { shard: number; window: number; group: string; state: Uint8Array }[] = [];
  for (const [shard, sketches] of deltas) {
    for (const batch of sketches.flatMap(({ id, cells }) => (id === sketch.id ? cells : [])))
      forEachCell(batch, (group, state) => cells.push({ shard, window: batch.window, group, state }));
  }
  return cells;
}

/** An EventFolder that folds into all its sketches, and a record of what it rejects. */
export class Rig {
  readonly folder: EventFolder;
  readonly tallies;
  readonly rejects: [location: number, reason: string][] = [];
  readonly onReject = (location: number, reason: string) => void this.rejects.push([location, reason]);

  constructor(...sketches: [Sketch, ...Sketch[]]) {
    this.folder = new EventFolder(sketches, sketches[0].source, LAYOUT);
    this.tallies = sketches.map((sketch) => ({ sketch, tally: emptyTally() }));
  }

  lines(...lines: (string | Buffer)[]): this {
    const bytes = Buffer.concat(lines.flatMap((line) => [Buffer.from(line), Buffer.from("\n")]));
    this.text(bytes);
    return this;
  }

  /** Folds NDJSON to its end, and returns the sums of the steps' counts. */
  text(bytes: Buffer, firstLine = 1) {
    const sums = { accepted: 0, rejected: 0, lines: 0 };
    for (let at: Bookmark = { offset: 0 }; at.offset < bytes.length;) {
      const step = this.folder.foldLines(bytes, at, firstLine + sums.lines, this.tallies, NOW, this.onReject);
      for (const name of ["accepted", "rejected", "lines"] as const) sums[name] += step[name];
      at = step.next;
    }
    return sums;
  }

  batch(batch: RecordBatch, from = 0): this {
    for (let at: Bookmark = { offset: from }; at.offset < batch.next;)
      at = this.folder.foldBatch(batch, at, this.tallies, NOW, this.onReject);
    return this;
  }

  /** The first sketch's counters that are not zero. */
  get outcomes(): Partial<Tally> {
    return Object.fromEntries(Object.entries(this.tallies[0].tally).filter(([, count]) => count > 0));
  }

  /** Drains, and gives the first sketch's cells. */
  cells() {
    return cellsOf(this.folder.drain(), this.tallies[0].sketch);
  }

  hashes(): string[] {
    return hexOf(Buffer.concat(this.cells().map(({ state }) => state)));
  }
}
