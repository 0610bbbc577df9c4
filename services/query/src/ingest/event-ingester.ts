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
} from "@sketchd/core";
import { EventFolder, type SketchTally } from "@sketchd/fold";
import { type Lines, type Member, membersOf } from "@sketchd/formats";
import { EventMetrics, throttled } from "@sketchd/runtime";
import type { PostAnswer } from "../answers.ts";
import { type Cluster, everyShard, type QueryOptions } from "../options.ts";
import { write } from "./write.ts";

const ERRORS_MAX = 100;
/** Arrays multiply keys by groups, so a small post can fold into much. It is checked after each run of lines. */
const PENDING_BYTES_MAX = 32 * 2 ** 20;

type Counts = Omit<PostAnswer, "sketches">;

/** Takes the events that are posted to one source. */
export class Inbox {
  readonly name: string;
  /** What a table needs columns for. */
  readonly members: readonly Member[];
  readonly #cluster: Cluster;
  readonly #sketches: readonly Sketch[];
  readonly #source: SourceDefinition;
  readonly #log: Logger;
  readonly #metrics: EventMetrics;
  /** Posts take turns at it, and leave it drained. */
  readonly #folder: EventFolder;
  readonly #turn = new Mutex();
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
  async post(runs: AsyncIterable<Lines>): Promise<PostAnswer> {
    const riders = this.#sketches.map((sketch) => ({ sketch, tally: emptyTally() }));
    const answer: Counts = { accepted: 0, rejected: 0, errors: [] };
    let byShard = new Map<number, SketchDelta[]>();
    await this.#turn.runExclusive(() =>
      this.#fold(runs, riders, answer).finally(() => (byShard = this.#folder.drain())),
    );

    if (riders.length > 0 && answer.accepted + answer.rejected > 0) {
      // One shard takes the tallies, so that the shards' sum counts each event once.
      const [[shard, deltas] = [0, []]] = byShard;
      const tallies = riders.map(({ sketch, tally }) => ({
        id: sketch.id,
        type: sketch.type.name,
        cells: [],
        tally,
      }));
      byShard.set(shard, [...deltas, ...tallies]);
    }
    if (answer.accepted > 0) await this.#cluster.catalog?.noteWritten([postsTo(this.name)]);
    const missed = answer.accepted > 0 ? this.#missedSketches() : [];
    for (const shard of missed.length > 0 ? everyShard(this.#cluster.layout) : [])
      listAt(byShard, shard).push(...missed);
    await write(this.#cluster, byShard);
    this.#metrics.count(this.#source, riders);

    const outcomes = riders.map(({ sketch, tally: { added, filtered, missingKey, badKey, expired } }) => {
      return [sketch.name, { added, filtered, missingKey, badKey, expired }] as const;
    });
    return { ...answer, sketches: Object.fromEntries(outcomes) };
  }

  /** Gaps for the source's stored sketches that this process lacks, as in a rollout or after one was taken out. */
  #missedSketches(): SketchDelta[] {
    const now = Date.now();
    const lacking = (this.#cluster.catalog?.declared() ?? []).filter(
      ({ id, source }) => source === this.name && !this.#sketches.some((sketch) => sketch.id === id),
    );
    if (lacking.length === 0) return [];
    // With a time field, a posted event may be of any time.
    const from = this.#source.time ? -Infinity : this.#startedAt;
    return lacking.map(({ id, type }) => ({
      id,
      type,
      cells: [],
      gaps: [ownGap("before_start", from, now + 1, now)],
    }));
  }

  async #fold(runs: AsyncIterable<Lines>, riders: readonly SketchTally[], counts: Counts): Promise<void> {
    const now = Date.now();
    let firstLine = 1;
    for await (const { bytes, reasons } of runs) {
      const onReject = (line: number, fault: string): void => {
        if (counts.errors.length === ERRORS_MAX) return;
        const reason = reasons?.get(line) ?? fault;
        counts.errors.push({ line, reason });
        this.#log.warn({ source: this.name, line, reason }, "rejected a posted event");
      };
      const { accepted, rejected, lines } = this.#folder.foldLines(bytes, firstLine, riders, now, onReject);
      counts.accepted += accepted;
      counts.rejected += rejected;
      firstLine += lines;
      if (this.#folder.pendingBytes > PENDING_BYTES_MAX) await write(this.#cluster, this.#folder.drain());
      // Tables are slow to read, and heartbeats must get their turn.
      else if (reasons) await setImmediate();
    }
  }
}
