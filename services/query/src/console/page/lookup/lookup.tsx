import type { VNode } from "preact";
import { type Coverage, coverageOf, Covers, Marks } from "../coverage.tsx";
import { askContains, type ContainsAnswer, type Dated, type Sketch } from "../data/api.ts";
import { useLive } from "../data/live.ts";
import { questionOf } from "../data/ranges.ts";
import type { PanelProps, View } from "../data/view.ts";
import { CopyCurl } from "../export/curl.tsx";
import { formatCompact } from "../format.ts";
import { Caveats, isLate } from "../freshness.tsx";
import { Answer, Empty, Notice, Panel } from "../panel.tsx";
import { describeSpaces, Text, trimmed } from "../text.tsx";
import { LookupForm } from "./form.tsx";

const ODDS_MAX = 1e9;

type Verdict = [headline: string, certainty: string];

function describeAbsence(
  { retain }: Sketch,
  answer: Dated<ContainsAnswer>,
  coverage: Coverage,
  hasSpaces: boolean,
): Verdict {
  if (coverage.isExpired) return ["Not known", "This range has expired, so the sketch can't tell."];
  if (coverage.isEmpty) return ["Not known", "This range is empty: it ends where it starts."];
  if (coverage.isFuture) return ["Not seen yet", "This range is in the future."];
  if (!answer.complete) return ["Not found", "It may be among the missing events."];
  if (isLate(answer)) return ["Not seen yet", "It may be among the events that have yet to arrive."];
  if (hasSpaces) return ["Not seen", "This holds only for the text as it was typed."];
  if (retain && !answer.from)
    return ["Not seen", `This is certain for what is kept, which is the last ${retain}.`];
  return ["Not seen", "This is certain."];
}

function describePresence(
  { type }: Sketch,
  { errorRate, complete }: ContainsAnswer,
  { added }: Coverage,
): Verdict {
  const widened = added.length > 0 ? " It may have come just outside the range that you chose." : "";
  // An almost empty Bloom filter has an error rate that rounds to 0, but may still give a false positive.
  if (errorRate === 0 && type !== "bloom")
    return ["Seen", widened || (complete ? "This is certain." : "It is among the events that are held.")];
  const odds = 1 / errorRate;
  const often =
    odds > ODDS_MAX
      ? "less than once in a billion"
      : `about once in ${formatCompact(Number(odds.toPrecision(2)))}`;
  return ["Probably seen", `A key that was never added gets this answer ${often} times.${widened}`];
}

/** A sentence for each part of the key, and each group's value, that has a stray space. */
function straySpaces(sketch: Sketch, { key, filters }: View): string[] {
  const values = [...key.map((value, index) => ({ field: sketch.key[index], value })), ...filters];
  return values.flatMap(({ field = "the key", value }) => {
    const spaces = value && describeSpaces(value);
    return spaces ? `The value of ${field} ${spaces}.` : [];
  });
}

function StraySpaces({ sketch, view, change }: PanelProps): VNode | null {
  const sentences = straySpaces(sketch, view);
  if (sentences.length === 0) return null;
  function trim({ currentTarget }: { currentTarget: HTMLElement }): void {
    currentTarget.closest("section")?.querySelector("input")?.focus();
    const filters = view.filters.map(({ field, value }) => ({ field, value: value && trimmed(value) }));
    change({ key: view.key.map(trimmed), filters });
  }
  return (
    <Notice tone="warn" title="Check the spaces">
      {sentences.join(" ")} That makes it another value.{" "}
      <button class="link" onClick={trim}>
        Trim and try again
      </button>
    </Notice>
  );
}

function LookupResult(props: PanelProps): VNode {
  const { sketch, view, zone } = props;
  const question = questionOf(props);
  const live = useLive(
    [sketch.name, view.key, question],
    () => (signal) => askContains(sketch, view.key, question, signal),
  );

  function show(answer: Dated<ContainsAnswer>): VNode {
    const coverage = coverageOf(question, answer);
    const [headline, certainty] = answer.present[0]
      ? describePresence(sketch, answer, coverage)
      : describeAbsence(sketch, answer, coverage, straySpaces(sketch, view).length > 0);
    return (
      <>
        <p class={`result ${answer.present[0] ? "good" : ""}`}>
          <strong role="status">{headline}</strong>{" "}
          {view.key.map((part, index) => (
            <code key={index}>
              <Text text={part} />
            </code>
          ))}{" "}
          <Marks sketch={sketch} answer={answer} coverage={coverage} /> <span>{certainty}</span>
        </p>
        <Covers sketch={sketch} answer={answer} coverage={coverage} zone={zone} />
        <Caveats answer={answer} zone={zone} />
      </>
    );
  }
  return <Answer live={live}>{show}</Answer>;
}

export function Lookup(props: PanelProps): VNode {
  const { sketch, view } = props;
  const hasKey = view.key.length > 0;
  const key = sketch.key.length === 1 ? view.key[0] : JSON.stringify(view.key);
  const tools = hasKey && (
    <CopyCurl sketch={sketch} path="contains" question={{ key, ...questionOf(props) }} />
  );
  return (
    <Panel title="Seen before?" kind="lookup" tools={tools}>
      <LookupForm {...props} />
      {hasKey && <StraySpaces {...props} />}
      {hasKey ? <LookupResult {...props} /> : <Empty title="Enter a key to look it up" />}
    </Panel>
  );
}
