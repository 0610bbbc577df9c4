// How the time that an answer covers differs from the range that was asked for.
import type { VNode } from "preact";
import type { Covered, Dated, Freshness, Question, Sketch } from "./data/api.ts";
import { formatCovered, formatTime } from "./format.ts";
import { isLate } from "./freshness.tsx";

export interface Stretch {
  readonly from: number;
  readonly to: number;
}

export interface Coverage {
  /** The range starts before what is retained. */
  readonly isCut: boolean;
  /** Nothing of the range is retained. */
  readonly isExpired: boolean;
  /** The range ends where it starts. */
  readonly isEmpty: boolean;
  readonly isFuture: boolean;
  /** The range counts back from now, so it is almost always widened. */
  readonly isRelative: boolean;
  /** The time that whole windows add to either end of a range that the user typed. */
  readonly added: readonly Stretch[];
}

type RangeAnswer = Dated<Freshness & Partial<Covered>>;

const parse = (time: string | null | undefined): number => (time?.includes("T") ? Date.parse(time) : NaN);

export function coverageOf(question: Question, answer: RangeAnswer): Coverage {
  const [from, to] = [parse(answer.from), parse(answer.to)];
  const [askedFrom, askedTo] = [parse(question.from), parse(question.to)];
  const expiry = answer.gaps?.find(({ cause, region }) => cause === "expired" && !region);
  const isExpired = expiry !== undefined && (from === to || askedTo <= parse(expiry.to));
  const ends = [
    { from, to: askedFrom },
    { from: askedTo, to },
  ];
  return {
    isCut: expiry !== undefined && !isExpired,
    isExpired,
    isEmpty: from === to && !isExpired,
    isFuture: from > answer.answeredAt + 1000,
    isRelative: question.from?.startsWith("-") ?? false,
    added: isExpired ? [] : ends.filter((end) => end.from < end.to),
  };
}

export function Mark({ children }: { children: string }): VNode {
  return <mark class="flag warn">{children}</mark>;
}

interface CoverageProps {
  sketch: Sketch;
  answer: RangeAnswer;
  coverage: Coverage;
}

/** The labels beside a count or a lookup's result that is not of just the range that was asked for. */
export function Marks({ sketch, answer, coverage }: CoverageProps): VNode {
  const { isCut, isExpired, added } = coverage;
  return (
    <>
      {!answer.complete && (
        <Mark>{isExpired ? "expired" : isCut ? "incomplete, partly expired" : "incomplete"}</Mark>
      )}{" "}
      {isLate(answer) && <Mark>behind</Mark>}{" "}
      {added.length > 0 && <mark class="flag">widened to whole {sketch.window} windows</mark>}
    </>
  );
}

/** What the answer covers, and how fresh it is. */
export function Covers({ sketch, answer, coverage, zone }: CoverageProps & { zone: string }): VNode {
  const { complete, asOf } = answer;
  const windows = coverage.isRelative && <span class="note">(whole {sketch.window} windows)</span>;
  return (
    <p class="covered">
      {!coverage.isExpired && (
        <span>
          {formatCovered(answer, zone)} {windows}
        </span>
      )}
      <span>
        {complete && !answer.peers ? "Complete as of" : "As of"} {formatTime(asOf, zone)}
      </span>
    </p>
  );
}
