import { setImmediate } from "node:timers/promises";
import { Mutex } from "@sketchd/async";
import {
  emptyTally,
  listAt,
  type Logger,
  ownGap,
  postsTo,
  type Sketch,
  type SketchDelta,
  type SourceDefinition,
  throttled,
} from "@sketchd/core";
import { EventFolder, type SketchTally } from "@sketchd/fold";
import { type Lines, type Member, membersOf } from "@sketchd/formats";
import { EventMetrics } from "@sketchd/runtime";
import type { PostAnswer } from "../answers.ts";
import { type Cluster, everyShard, type QueryOptions } from "../options.ts";
import { write } from "./write.ts";

const ERRORS_MAX = 100;
/** Arrays multiply keys by groups, so a small post can fold into many cells. Checked after each chunk of lines. */
const PENDING_BYTES_MAX = 32 * 2 ** 20;

type Counts = Omit<PostAnswer, "sketches">;

/** Folds the events that are posted to one source into deltas, and writes those to the shards. */
export class EventIngester {
  readonly name: string;
  /** The event fields that the sketches read. A CSV or TSV file needs a column for each. */
  readonly members: readonly Member[];
  readonly #cluster: Cluster;
  readonly #sketches: readonly Sketch[];
  readonly #source: SourceDefinition;
  readonly #log: Logger;
  readonly #metrics: EventMetrics;
  /** Posts use the folder one at a time, under the lock, and each leaves it drained. */
  readonly #folder: EventFolder;
  readonly #folderLock = new Mutex();
  readonly #startedAt = Date.now();

  constructor(
    options: Cluster & Pick<QueryOptions, "sketches" | "registry" | "log">,
    source: SourceDefinition,
  ) {
    this.name = source.name;
    this.#cluster = options;
    this.#sketches = options.sketches.filter((sketch) => sketch.source.name === source.name);
    this.members = membersOf(source, this.#sketches);
    this.#source = source;
    this.#log = throttled(options.log);
    this.#metrics = new EventMetrics(options);
    this.#folder = new EventFolder(this.#sketches, source, options.layout);
  }

  /** Resolves once the events are durable and visible. */
  async post(chunks: AsyncIterable<Lines>): Promise<PostAnswer> {
    const tallies = this.#sketches.map((sketch) => ({ sketch, tally: emptyTally() }));
    const answer: Counts = { accepted: 0, rejected: 0, errors: [] };
    let byShard = new Map<number, SketchDelta[]>();
    await this.#folderLock.runExclusive(() =>
      this.#fold(chunks, tallies, answer).finally(() => (byShard = this.#folder.drain())),
    );

    if (tallies.length > 0 && answer.accepted + answer.rejected > 0) {
      // Only one shard gets the tallies, so that the sum over all shards counts each event once.
      const [shard = 0] = byShard.keys();
      for (const { sketch, tally } of tallies)
        listAt(byShard, shard).push({ id: sketch.id, type: sketch.type.name, cells: [], tally });
    }
    if (answer.accepted > 0) {
      await this.#cluster.catalog?.noteWritten([postsTo(this.name)]);
      for (const gap of this.#gapsOfUnknownSketches())
        for (const shard of everyShard(this.#cluster.layout)) listAt(byShard, shard).push(gap);
    }
    await write(this.#cluster, byShard);
    this.#metrics.count(this.#source, tallies);

    const outcomes = tallies.map(({ sketch, tally: { added, filtered, missingKey, badKey, expired } }) => {
      return [sketch.name, { added, filtered, missingKey, badKey, expired }] as const;
    });
    return { ...answer, sketches: Object.fromEntries(outcomes) };
  }

  /** Stored sketches that this process doesn't know, as in a rollout or after a removal, miss the post: a gap. */
  #gapsOfUnknownSketches(): SketchDelta[] {
    const now = Date.now();
    const unknown = (this.#cluster.catalog?.declared() ?? []).filter(
      ({ id, source }) => source === this.name && !this.#sketches.some((sketch) => sketch.id === id),
    );
    // If the source has a time field, a posted event may have any timestamp.
    const from = this.#source.time ? -Infinity : this.#startedAt;
    const gaps = [ownGap("before_start", from, now + 1, now)];
    return unknown.map(({ id, type }) => ({ id, type, cells: [], gaps }));
  }

  async #fold(chunks: AsyncIterable<Lines>, tallies: readonly SketchTally[], counts: Counts): Promise<void> {
    const now = Date.now();
    let firstLine = 1;
    for await (const { bytes, reasons } of chunks) {
      const onReject = (line: number, fault: string): void => {
        if (counts.errors.length === ERRORS_MAX) return;
        const reason = reasons?.get(line) ?? fault;
        counts.errors.push({ line, reason });
        this.#log.warn({ source: this.name, line, reason }, "rejected a posted event");
      };
      const { accepted, rejected, lines } = this.#folder.foldLines(bytes, firstLine, tallies, now, onReject);
      counts.accepted += accepted;
      counts.rejected += rejected;
      firstLine += lines;
      if (this.#folder.pendingBytes > PENDING_BYTES_MAX) await write(this.#cluster, this.#folder.drain());
      // CSV and TSV are slow to parse, so yield to the event loop for Kafka's heartbeats.
      else if (reasons) await setImmediate();
    }
  }
}
