// Sends each finished step's rows, and sends them again when they change.
//
// A round first decides which steps have finished, and only then takes the changes, with their offsets. It waits until
// the shards have applied those. So each cell is either in the answers of this round, or among the changes of the next.
import { sleep, together } from "@sketchd/async";
import { everyShard, horizonAt, LIMITS, SketchdError } from "@sketchd/core";
import { coverageOf } from "../../questions/coverage.ts";
import { formatTime } from "../../questions/time/instants.ts";
import type { Range } from "../../questions/time/range.ts";
import { type Series, type Span, spanAt, stepAt } from "../../questions/time/steps.ts";
import { askRows, firstWindowFrom, type Narrowing, observe, type Observed, untilApplied } from "./ask.ts";
import { type Changed, Changes } from "./changes.ts";
import { deletedRows } from "./deletions.ts";
import {
  decodeProgress,
  encodeProgress,
  fingerprintOf,
  NO_RANGE,
  noteGaps,
  type Progress,
  startOfProgress,
} from "./progress.ts";
import { retract } from "./retraction.ts";
import { SentTops } from "./sent-tops.ts";
import type { Session } from "./session.ts";

/** Late events are collected for this long, so that a stream of them doesn't send a row for each. */
const PAUSE_MS = 500;
/** How soon an idle output notices a gap, an accept, a deletion or a peer's progress. */
const POLL_MS = 2000;
/** A healthy peer is a few seconds behind. Waiting for it saves sending every step twice. */
const PEER_WAIT_MS = 15_000;
/** A step that has waited this long for `asOf` shows in status. */
const OVERDUE_MS = 60_000;
const COMMIT_EVERY_MS = 5000;
/** Allows for the clock of a former owner's mergers being ahead of this process's. */
const CLOCK_SLACK_MS = 10_000;

export async function runSteps(session: Session, series: Series, hasLostDeltas: boolean): Promise<void> {
  const { cluster, deltas, topic, persist } = session;
  const stored = decodeProgress(await persist(() => topic.committed()));
  const ends = await persist(() => deltas.ends(everyShard(cluster.layout)));
  const fingerprint = fingerprintOf(session);
  const isValid = stored?.fingerprint === fingerprint && !hasLostDeltas;
  const progress = isValid ? stored : startOfProgress(fingerprint, ends);
  if (!isValid) {
    session.log.info({ output: session.definition.name }, "sending every retained step");
    // The old commit must go before the topic changes, or an owner with the old question would go on from it.
    await persist(() => topic.commit(session.lease, encodeProgress(progress)));
  }
  await new Steps(session, series, progress).run(ends);
}

class Steps {
  readonly #session: Session;
  readonly #series: Series;
  readonly #progress: Progress;
  readonly #changes: Changes;
  readonly #tops: SentTops | undefined;
  /** A former owner may have sent the steps up to here, without a commit that says so. */
  readonly #suspectUntil = Date.now() + CLOCK_SLACK_MS;
  /** The end of the last step that has finished. Only the changes of earlier windows are collected. */
  #finished: number;
  #observed!: Observed;
  /** Counts the changes of the gaps. */
  #gapsVersion = 0;
  #committed = { metadata: "", at: -Infinity };

  constructor(session: Session, series: Series, progress: Progress) {
    const { sketch, question, bytesMax } = session;
    this.#session = session;
    this.#series = series;
    this.#progress = progress;
    this.#finished = progress.sentUntil;
    const bucketOf = (window: number): number | undefined => (window < this.#finished ? window : undefined);
    this.#changes = new Changes({ sketch, question, offsets: progress.offsets, bucketOf, bytesMax });
    if (question.top !== undefined) this.#tops = new SentTops(session);
  }

  run(ends: readonly number[]): Promise<void> {
    const session = this.#session;
    return together(session.signal, [
      (signal) => this.#changes.follow(session.deltas, signal),
      async (signal) => {
        // Otherwise the cells of steps that have finished meanwhile would be taken for late ones.
        await this.#changes.untilRead(ends, signal);
        while (!signal.aborted) {
          const startedAt = Date.now();
          await this.#round();
          const dueAt = stepAt(this.#series, this.#finished).to;
          session.noteCurrent(Math.min(startedAt, dueAt));
          if (startedAt - dueAt > OVERDUE_MS) this.#warnOverdue(dueAt);
          await this.#changes.untilAny(Math.min(Math.max(dueAt - Date.now(), 0), POLL_MS), signal);
          await sleep(PAUSE_MS, signal);
        }
      },
    ]);
  }

  #warnOverdue(end: number): void {
    const { definition, sketch, log } = this.#session;
    const reason = `sketch "${sketch.name}" has not reached the end of the step, ${formatTime(end)}; check its workers`;
    log.warn({ output: definition.name, reason, stalled: true }, "cannot send its records yet");
  }

  async #round(): Promise<void> {
    const [session, progress] = [this.#session, this.#progress];
    const { deleted, lastDeletion } = await deletedRows(session, progress.lastDeletion);
    await session.persist(() => this.#observe());
    const { asOf, peersAsOf } = this.#observed;
    const reached = Math.min(asOf, Math.max(peersAsOf, asOf - PEER_WAIT_MS));
    const finished = (this.#finished = Math.max(this.#finished, stepAt(this.#series, reached).from));
    const peersUntil = peersAsOf >= finished ? finished : this.#stepStart(peersAsOf);
    const [{ changed, offsets }, gapsVersion] = [this.#changes.take(), this.#gapsVersion];
    const sent = progress.sentUntil;
    const revised = [progress.unsettled, { from: progress.peersUntil, to: peersUntil }].filter(
      ({ from, to }) => from < Math.min(to, sent),
    );
    if (finished > sent || changed.size + deleted.length + revised.length > 0)
      await session.persist(() => untilApplied(session, offsets));

    const isRevisable = (step: Span): boolean => step.end <= finished && !this.#isCut(step);
    const suspect = { from: sent, to: Math.min(finished, this.#suspectUntil) };
    const doubtful = [...deleted, ...(suspect.from < suspect.to ? [suspect] : [])];
    if (doubtful.length > 0) {
      const hasGap = (step: Span): boolean => this.#coverageOf(step).gaps.length > 0;
      const send = (step: Span): Promise<void> => this.#send(step, {});
      await retract(session, { series: this.#series, isRevisable, hasGap, send }, doubtful);
      this.#tops?.clear();
    }
    for (const range of deleted) await this.#resend(range, sent, { where: range.where });
    for (const range of revised) await this.#resend(range, sent);
    await this.#resendChanged(changed, sent);
    await this.#sendNew(finished);

    await session.sender.flush();
    Object.assign(progress, { offsets, sentUntil: finished, peersUntil, lastDeletion });
    if (gapsVersion === this.#gapsVersion) progress.unsettled = NO_RANGE;
    await this.#commit();
  }

  /** A change of the gaps is committed before any row shows it, so that the next owner knows even if it is undone. */
  async #observe(): Promise<void> {
    this.#observed = await observe(this.#session);
    if (!noteGaps(this.#progress, this.#observed.gaps)) return;
    this.#gapsVersion++;
    await this.#commit();
  }

  async #sendNew(finished: number): Promise<void> {
    const { definition, sender, log } = this.#session;
    const progress = this.#progress;
    const from = progress.sentUntil;
    if (from >= finished) return;
    const retained = Math.min(this.#stepStart(this.#horizon), finished);
    if (from > -Infinity && from < retained) {
      const fields = { output: definition.name, from: formatTime(from), to: formatTime(retained) };
      log.error(fields, "steps expired before they could be sent");
    }
    for await (const step of this.#steps({ from, to: Infinity }, finished)) {
      // With no commit, the topic may hold the whole count of a step that `retain` has cut since.
      if (from > -Infinity || !this.#isCut(step)) await this.#send(step, {}, from > -Infinity);
      if (performance.now() - this.#committed.at < COMMIT_EVERY_MS) continue;
      await sender.flush();
      progress.sentUntil = step.end;
      await this.#commit();
    }
  }

  async #resend(range: Range, until: number, narrowing: Narrowing = {}): Promise<void> {
    for await (const step of this.#steps(range, until)) await this.#send(step, narrowing);
  }

  async #resendChanged(changed: Changed, until: number): Promise<void> {
    const windows = [...changed.keys()].filter((window) => window >= this.#horizon).sort((a, b) => a - b);
    let next = -Infinity;
    for (const [index, window] of windows.entries()) {
      // With `rolling`, several steps read a window. Each is sent when its first changed window comes.
      for (let step = this.#spanAt(Math.max(window, next)); step.from <= window && step.end <= until;) {
        const sets = [];
        for (let at = index; at < windows.length && windows[at]! < step.to; at++)
          sets.push(changed.get(windows[at]!));
        const groups = sets.includes(undefined) ? undefined : new Set(sets.flatMap((set) => [...set!]));
        await this.#send(step, { groups });
        step = this.#spanAt((next = step.end));
      }
    }
  }

  /** The retained steps that read any of `range` and end by `until`. It passes over those that can have no row. */
  async *#steps(range: Range, until: number): AsyncGenerator<Span> {
    const session = this.#session;
    const { by, min = 0 } = session.question;
    const firstFrom = (time: number): Promise<number> =>
      session.persist(() => firstWindowFrom(session, time));
    let time =
      range.from === -Infinity ? await firstFrom(this.#horizon) : Math.max(range.from, this.#horizon);
    for (let filled = -Infinity; time < until;) {
      const step = this.#spanAt(time);
      if (step.from >= range.to) return;
      if (filled < step.from) filled = await firstFrom(step.from);
      // A total has a row of zero for an empty step. One stray timestamp must not bring millions of those.
      const emptySteps = (Math.min(filled, until) - step.start) / (step.end - step.start);
      const hasRows = filled < step.to || (by.length === 0 && min <= 0 && emptySteps <= LIMITS.rowsPerAnswer);
      if (hasRows) yield step;
      time = hasRows ? step.end : filled;
    }
  }

  /** A step that `retain` has cut is sent only if `isNew`, since its lower count would replace a whole one. */
  async #send(step: Span, narrowing: Narrowing, isNew = false): Promise<void> {
    const session = this.#session;
    const { format, sender } = session;
    const times = { start: formatTime(step.start), end: formatTime(step.end) };
    const question = { from: step.from, to: step.to, ...(this.#tops ? {} : narrowing) };
    await session.persist(async () => {
      if (!isNew && this.#isCut(step)) return;
      const complete = this.#coverageOf(step).complete && this.#observed.peersAsOf >= step.end;
      const diff = await this.#tops?.diff(step.start, complete);
      for await (const page of askRows(session, question)) {
        if (complete && !page.complete) {
          await this.#observe();
          throw new SketchdError(
            "unavailable",
            `the step at ${times.start} became incomplete while it was read`,
          );
        }
        if (Date.parse(page.asOf) < step.end)
          throw new SketchdError("stale", `a shard has the events only up to ${page.asOf}`);
        const rows = diff?.changedOf(page.rows) ?? page.rows;
        await sender.send(rows.map((row) => format.ofStep(row, { ...times, complete, asOf: page.asOf })));
      }
      if (diff) await sender.send(diff.finish().map((group) => format.tombstone(group, times.start)));
    });
  }

  async #commit(): Promise<void> {
    const { topic, lease, persist } = this.#session;
    const metadata = encodeProgress(this.#progress);
    if (metadata !== this.#committed.metadata) await persist(() => topic.commit(lease, metadata));
    this.#committed = { metadata, at: performance.now() };
  }

  get #horizon(): number {
    return Math.max(this.#observed.horizon, horizonAt(this.#session.sketch, Date.now()));
  }

  #coverageOf({ from, to }: Range): ReturnType<typeof coverageOf> {
    const { gaps, peersAsOf } = this.#observed;
    const shards = {
      horizon: this.#horizon,
      gaps,
      hasAllPeerWatermarks: peersAsOf > -Infinity,
      now: Date.now(),
    };
    return coverageOf(this.#session.sketch, { from, to }, shards);
  }

  #isCut(step: Span): boolean {
    return this.#coverageOf(step).floor > step.from;
  }

  #spanAt(time: number): Span {
    return spanAt(this.#series, time);
  }

  #stepStart(time: number): number {
    return Number.isFinite(time) ? stepAt(this.#series, time).from : time;
  }
}
