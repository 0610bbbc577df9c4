import { emptyTally, type Logger, type Sketch, type SourceDefinition } from "@sketchd/core";
import { Folder } from "@sketchd/fold";
import { throttled } from "@sketchd/runtime";
import type { PostAnswer } from "./answers.ts";
import { runsOfLines } from "./lines.ts";
import type { Cluster, QueryOptions } from "./options.ts";
import { write } from "./write.ts";

const ERRORS_MAX = 100;
/** Arrays multiply keys by groups, so a small post can fold into much. It is checked after each run of lines. */
const PENDING_BYTES_MAX = 32 * 2 ** 20;
const RUN_BYTES = 256 * 2 ** 10;

/** Takes the events that are posted to one source. */
export class Inbox {
  readonly name: string;
  readonly #cluster: Cluster;
  readonly #sketches: readonly Sketch[];
  readonly #log: Logger;
  /** Shared by all posts, so it is drained before every await. */
  readonly #folder: Folder;

  constructor(options: QueryOptions, source: SourceDefinition) {
    this.name = source.name;
    this.#cluster = options;
    this.#sketches = options.sketches.filter((sketch) => sketch.source.name === source.name);
    this.#log = throttled(options.log);
    this.#folder = new Folder(this.#sketches, source, options.layout);
  }

  /** Resolves once the NDJSON's events are durable and visible. */
  async post(ndjson: readonly Buffer[]): Promise<PostAnswer> {
    const now = Date.now();
    const riders = this.#sketches.map((sketch) => ({ sketch, tally: emptyTally() }));
    const answer: Omit<PostAnswer, "sketches"> = { accepted: 0, rejected: 0, errors: [] };
    const onReject = (line: number, reason: string): void => {
      if (answer.errors.length === ERRORS_MAX) return;
      answer.errors.push({ line, reason });
      this.#log.warn({ source: this.name, line, reason }, "rejected a posted event");
    };

    let line = 1;
    for (const run of runsOfLines(ndjson, RUN_BYTES)) {
      const { accepted, rejected, lines } = this.#folder.foldLines(run, line, riders, now, onReject);
      answer.accepted += accepted;
      answer.rejected += rejected;
      line += lines;
      if (this.#folder.pendingBytes > PENDING_BYTES_MAX) await write(this.#cluster, this.#folder.drain());
    }

    const byShard = this.#folder.drain();
    if (riders.length > 0 && answer.accepted + answer.rejected > 0) {
      // One shard takes the tallies, so that the shards' sum counts each event once.
      const [[shard, deltas] = [0, []]] = byShard;
      const tallies = riders.map(({ sketch, tally }) => ({
        id: sketch.id,
        type: sketch.type.name,
        runs: [],
        tally,
      }));
      byShard.set(shard, [...deltas, ...tallies]);
    }
    await write(this.#cluster, byShard);

    const outcomes = riders.map(({ sketch, tally: { added, filtered, missingKey, badKey, expired } }) => {
      return [sketch.name, { added, filtered, missingKey, badKey, expired }] as const;
    });
    return { ...answer, sketches: Object.fromEntries(outcomes) };
  }
}
