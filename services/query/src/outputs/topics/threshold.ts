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
/** If questions fail for this long while the stretch moves, a group may have been below and risen again unseen. */
const OUTAGE_MS = 5000;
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
  readonly #account = memory.open("indexes");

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
    let lastDeletion = 0;
    /** Where the stretch began in the last round. The first round asks about every group. */
    let lastFrom: number | undefined;
    while (!signal.aborted) {
      const deletions = await deletedRows(session, lastDeletion);
      const now = Date.now();
      const from = this.#fromAt(now);
      const { changed, offsets } = this.#changes.take();
      const isAll = lastFrom === undefined || (changed.has(BUCKET) && !changed.get(BUCKET));
      const groups = new Set(changed.get(BUCKET));
      if (from !== lastFrom) for (const group of this.#above) groups.add(group);
      // A group may have been emptied and filled again since, so one that is still above counts as a new crossing.
      for (const { matches } of deletions.deleted.filter(({ to }) => to > from)) {
        for (const group of this.#above) if (matches(group)) groups.add(this.#forget(group));
      }

      if (isAll || groups.size > 0) await this.#examine(from, offsets, isAll ? undefined : groups);
      [lastFrom, lastDeletion] = [from, deletions.lastDeletion];
      session.noteCurrent(now);
      const movesAt = from + session.sketch.windowMs! + session.definition.overMs!;
      await this.#changes.untilAny(Math.min(Math.max(movesAt - Date.now(), 0), POLL_MS), signal);
      await sleep(PAUSE_MS, signal);
    }
  }

  /** Asks about these groups, or about all. */
  async #examine(
    from: number,
    offsets: readonly number[],
    asked: ReadonlySet<string> | undefined,
  ): Promise<void> {
    const { format, sender, persist } = this.#session;
    const appliedOffsets = new Map(offsets.entries());
    let [groups, failingSince] = [asked, Infinity];
    const attempt = async (): Promise<void> => {
      if (Date.now() - failingSince > OUTAGE_MS && this.#fromAt(Date.now()) !== from) {
        for (const group of this.#above) this.#forget(group);
        [groups, from] = [undefined, this.#fromAt(Date.now())];
      }
      const below = new Set([...(groups ?? this.#above)].filter((group) => this.#above.has(group)));
      for await (const { rows, complete, asOf } of askRows(this.#session, { from, groups, appliedOffsets })) {
        for (const { group } of rows) below.delete(group);
        const crossings = rows.filter(({ group }) => !this.#above.has(group));
        const context = { start: formatTime(from), end: formatTime(Date.now()), complete, asOf };
        await sender.send(crossings.map((row) => format.ofCrossing(row, context)));
        await sender.flush();
        for (const { group } of crossings) this.#remember(group);
      }
      for (const group of below) this.#forget(group);
    };
    await persist(() =>
      attempt().catch((error: unknown) => {
        failingSince = Math.min(failingSince, Date.now());
        throw error;
      }),
    );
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
