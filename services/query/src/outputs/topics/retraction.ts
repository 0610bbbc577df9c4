// Finds the rows that were sent and that the question no longer has. Only the topic itself knows their keys.
import { formatTime } from "../../questions/time/instants.ts";
import type { Range } from "../../questions/time/range.ts";
import { type Series, type Span, spanAt } from "../../questions/time/steps.ts";
import { askRows } from "./ask.ts";
import { ENTRY_BYTES } from "./changes.ts";
import { readBack } from "./read-back.ts";
import type { Session } from "./session.ts";

/** The rows of the steps that read this range. */
interface Doubtful extends Range {
  /** Chooses the groups that a deletion has touched. Without it, all rows are merely suspect. */
  readonly matches?: (group: string) => boolean;
}

interface SentSteps {
  readonly series: Series;
  /** Whether the step has finished, and `retain` has not cut it. */
  isRevisable(step: Span): boolean;
  hasGap(step: Span): boolean;
  send(step: Span): Promise<void>;
}

interface StepInDoubt {
  readonly step: Span;
  readonly doubts: readonly Doubtful[];
  readonly hasGap: boolean;
  readonly groups: Set<string>;
}

/** Sends a tombstone for each doubtful row that is gone, or a zero for a total. Rows that remain are left as they are. */
export function retract(session: Session, sent: SentSteps, doubtful: readonly Doubtful[]): Promise<void> {
  return session.persist(async () => {
    const steps = new Map<number, StepInDoubt>();
    let bytes = 0;
    const check = async (): Promise<void> => {
      for (const { step, groups } of steps.values())
        if (groups.size > 0 && sent.isRevisable(step)) await retractGone(session, sent, step, groups);
      steps.clear();
      bytes = 0;
    };
    const open = (start: number): StepInDoubt => {
      const step = spanAt(sent.series, start);
      // A key that is not at a step's start was written under another `step` or `tz`.
      const doubts = doubtful.filter(
        ({ from, to }) => step.start === start && from < step.to && to > step.from,
      );
      const entry = { step, doubts, hasGap: sent.hasGap(step), groups: new Set<string>() };
      steps.set(start, entry);
      bytes += 4 * ENTRY_BYTES;
      return entry;
    };

    const earliest = doubtful.reduce((time, { from }) => Math.min(time, from), Infinity);
    for await (const records of readBack(session, earliest)) {
      for (const { start, group, row } of records) {
        const { doubts, hasGap, groups } = steps.get(start) ?? open(start);
        // A sketch that lacks a step's events, as a rebuilt one may, can't show that a row once counted whole is gone.
        const isSuspect = !(hasGap && row?.complete);
        if (!row || row.count === 0 || !doubts.some(({ matches }) => matches?.(group) ?? isSuspect)) {
          groups.delete(group);
        } else if (!groups.has(group)) {
          groups.add(group);
          bytes += ENTRY_BYTES + group.length;
        }
      }
      if (bytes > session.bytesMax) await check();
    }
    await check();
  });
}

async function retractGone(
  session: Session,
  sent: SentSteps,
  step: Span,
  groups: ReadonlySet<string>,
): Promise<void> {
  const { question, format, sender } = session;
  const gone = new Set(groups);
  let isZero = false;
  const narrowing = question.top === undefined ? { groups } : {};
  for await (const { rows } of askRows(session, { from: step.from, to: step.to, ...narrowing })) {
    for (const { group } of rows) gone.delete(group);
    isZero ||= rows.some(({ count }) => count === 0);
  }
  // The rows may be gone only because their windows have just expired.
  if (!sent.isRevisable(step)) return;
  if (isZero) await sent.send(step);
  await sender.send(Array.from(gone, (group) => format.tombstone(group, formatTime(step.start))));
}
