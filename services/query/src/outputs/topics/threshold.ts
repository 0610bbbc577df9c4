// Sends a record when a group's count over the last stretch reaches `min`, and again only after it has been below.
import { memory, sleep, together } from "@sketchd/async";
import { everyShard, windowOf } from "@sketchd/core";
import { formatTime } from "../../questions/time/instants.ts";
import { askRows } from "./ask.ts";
import { Changes, ENTRY_BYTES } from "./changes.ts";
import { deletedRows } from "./deletions.ts";
import type { Session } from "./session.ts";

/** The pause between two rounds, in which the deltas of one flush arrive together. */
const PAUSE_MS = 50;
const POLL_MS = 1000;
/** This long with no answer from the shards, or from the topic, is an outage. */
const OUTAGE_MS = 5000;
/** When the stretch moves, the groups that are above are checked a few at a time, so that no crossing waits for all. */
const CHECKS_PER_ROUND = 2000;
/** The changes of all windows are collected together. */
const BUCKET = 0;

export async function runThreshold(session: Session): Promise<void> {
  const { sketch, question, cluster, deltas, bytesMax, persist } = session;
  const fromAt = (now: number): number => windowOf(sketch, now - session.definition.overMs!);
  const offsets = await persist(() => deltas.ends(everyShard(cluster.layout)));
  const bucketOf = (window: number): number | undefined =>
    window >= fromAt(Date.now()) ? BUCKET : undefined;
  const changes = new Changes({ sketch, question, offsets, bucketOf, bytesMax });
  await together(session.signal, [
    (signal) => changes.follow(deltas, signal),
    (signal) => new Threshold(session, changes, fromAt).run(signal),
  ]);
}

class Threshold {
  readonly #session: Session;
  readonly #changes: Changes;
  readonly #fromAt: (now: number) => number;
  /** The groups whose crossing has been sent, and that have not been seen below since. */
  readonly #above = new Set<string>();
  /** The groups to ask about because their counts may have fallen. */
  readonly #unchecked = new Set<string>();
  readonly #account = memory.open("indexes");
  /** Where the stretch of the latest round begins. */
  #from = -Infinity;
  #activeAt = Date.now();

  constructor(session: Session, changes: Changes, fromAt: (now: number) => number) {
    this.#session = session;
    this.#changes = changes;
    this.#fromAt = fromAt;
  }

  async run(signal: AbortSignal): Promise<void> {
    try {
      await this.#loop(signal);
    } finally {
      this.#account.bytes = 0;
    }
  }

  async #loop(signal: AbortSignal): Promise<void> {
    const session = this.#session;
    for (let [isFirst, lastDeletion] = [true, 0]; !signal.aborted; isFirst = false) {
      const deletions = await deletedRows(session, lastDeletion);
      this.#noteActive(false);
      const [now, lastFrom] = [Date.now(), this.#from];
      const from = (this.#from = this.#fromAt(now));
      if (from !== lastFrom) for (const group of this.#above) this.#unchecked.add(group);
      // A group may have been emptied and filled again since, so one that is still above counts as a new crossing.
      for (const { matches } of deletions.deleted.filter(({ to }) => to > from)) {
        for (const group of this.#above) if (matches(group)) this.#unchecked.add(this.#forget(group));
      }

      const { changed, offsets } = this.#changes.take();
      const isAll = isFirst || (changed.has(BUCKET) && !changed.get(BUCKET));
      const checked = this.#takeUnchecked(isAll ? Infinity : CHECKS_PER_ROUND);
      const groups = isAll ? undefined : new Set([...(changed.get(BUCKET) ?? []), ...checked]);
      if (groups?.size !== 0) await session.persist(() => this.#examine(groups, offsets, checked.length > 0));
      lastDeletion = deletions.lastDeletion;
      session.noteCurrent(now);

      if (this.#unchecked.size > 0) continue;
      const movesAt = from + session.sketch.windowMs! + session.definition.overMs!;
      await this.#changes.untilAny(Math.min(Math.max(movesAt - Date.now(), 0), POLL_MS), signal);
      await sleep(PAUSE_MS, signal);
    }
  }

  /** Asks about these groups, or about all. */
  async #examine(
    groups: ReadonlySet<string> | undefined,
    offsets: readonly number[],
    isChecking: boolean,
  ): Promise<void> {
    const { format, sender } = this.#session;
    // An attempt may come long after its round began, and the round's stretch would have grown by that time.
    const from = this.#fromAt(Date.now());
    const question = { from, groups, appliedOffsets: new Map(offsets.entries()) };
    const below = new Set([...(groups ?? this.#above)].filter((group) => this.#above.has(group)));
    for await (const { rows, complete, asOf } of askRows(this.#session, question)) {
      this.#noteActive(isChecking);
      for (const { group } of rows) below.delete(group);
      const crossings = rows.filter(({ group }) => !this.#above.has(group));
      const context = { start: formatTime(from), end: formatTime(Date.now()), complete, asOf };
      await sender.send(crossings.map((row) => format.ofCrossing(row, context)));
      await sender.flush();
      for (const { group } of crossings) this.#remember(group);
    }
    for (const group of below) this.#forget(group);
  }

  /** If the stretch moved in an outage, a group may have been below and risen again unseen. So each is sent again. */
  #noteActive(isChecking: boolean): void {
    const now = Date.now();
    const hasMoved = isChecking || this.#unchecked.size > 0 || this.#fromAt(now) !== this.#from;
    if (hasMoved && now - this.#activeAt > OUTAGE_MS)
      for (const group of this.#above) this.#unchecked.add(this.#forget(group));
    this.#activeAt = now;
  }

  #takeUnchecked(most: number): string[] {
    const groups: string[] = [];
    for (const group of this.#unchecked) {
      this.#unchecked.delete(group);
      if (groups.push(group) >= most) break;
    }
    return groups;
  }

  #remember(group: string): void {
    const { bytesMax, definition, log } = this.#session;
    if (this.#account.bytes < bytesMax) {
      this.#above.add(group);
      this.#account.bytes += ENTRY_BYTES + group.length;
    } else {
      const fields = { output: definition.name, groups: this.#above.size };
      log.warn(
        fields,
        "too many groups are above the threshold, so further ones get a record for each change",
      );
    }
  }

  #forget(group: string): string {
    if (this.#above.delete(group)) this.#account.bytes -= ENTRY_BYTES + group.length;
    return group;
  }
}
