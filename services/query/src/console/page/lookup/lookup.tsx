import type { VNode } from "preact";
import { ask, type ContainsAnswer, type Dated, type Parameter, type Sketch } from "../data/api.ts";
import { useLive } from "../data/live.ts";
import { rangeParameters } from "../data/ranges.ts";
import { filterParameters, type PanelProps } from "../data/view.ts";
import { formatCompact, formatCovered, formatTime } from "../format.ts";
import { Caveats, Incomplete } from "../freshness.tsx";
import { Answer, Empty, Panel } from "../panel.tsx";
import { LookupForm } from "./form.tsx";

const ODDS_MAX = 1e9;

function describeResult(
  { type }: Sketch,
  { present, errorRate, complete }: ContainsAnswer,
): [headline: string, certainty: string] {
  if (!present[0] && !complete) return ["Not found", "It may be among the missing events."];
  if (!present[0]) return ["Not seen", "This is certain."];
  // An almost empty Bloom filter has an error rate that rounds to 0, but may still give a false positive.
  if (errorRate === 0 && type !== "bloom")
    return ["Seen", complete ? "This is certain." : "It is among the events that are held."];
  const odds = 1 / errorRate;
  const often =
    odds > ODDS_MAX
      ? "less than once in a billion"
      : `about once in ${formatCompact(Number(odds.toPrecision(2)))}`;
  return ["Probably seen", `A key that was never added gets this answer ${often} times.`];
}

function LookupResult({ sketch, view }: PanelProps): VNode {
  const key = sketch.key.length === 1 ? (view.key[0] ?? "") : JSON.stringify(view.key);
  const parameters: Parameter[] = [
    ["key", key],
    ...rangeParameters(sketch, view),
    ...filterParameters(view.filters),
  ];
  const live = useLive(
    [sketch.name, parameters],
    () => (signal) => ask<ContainsAnswer>(sketch, "contains", parameters, signal),
  );

  function show(answer: Dated<ContainsAnswer>): VNode {
    const [headline, certainty] = describeResult(sketch, answer);
    return (
      <>
        <p class={`result ${answer.present[0] ? "good" : ""}`}>
          <strong role="status">{headline}</strong> <code>{key}</code> {!answer.complete && <Incomplete />}{" "}
          <span>{certainty}</span>
        </p>
        <p class="aside">
          {formatCovered(answer.from, answer.to)}, {answer.complete && "complete "}as of{" "}
          {formatTime(answer.asOf)} UTC
        </p>
        <Caveats answer={answer} />
      </>
    );
  }
  return <Answer live={live}>{show}</Answer>;
}

export function Lookup(props: PanelProps): VNode {
  return (
    <Panel title="Seen before?" kind="lookup">
      <LookupForm {...props} />
      {props.view.key.length > 0 ? <LookupResult {...props} /> : <Empty title="Enter a key to look it up" />}
    </Panel>
  );
}
