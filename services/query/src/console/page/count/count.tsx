import type { VNode } from "preact";
import { useLive } from "../data/live.ts";
import { rangeOf, rangeParameters } from "../data/ranges.ts";
import { filterParameters, type PanelProps } from "../data/view.ts";
import { formatCovered, formatInterval, formatNumber, formatTime } from "../format.ts";
import { Caveats, Incomplete } from "../freshness.tsx";
import { Answer, Empty, Panel } from "../panel.tsx";
import { Chart } from "./chart.tsx";
import { type Series, seriesLoader } from "./series.ts";

/** An incomplete answer is never exact, but an interval with equal ends would suggest that it is. */
function hasInterval({ exact, complete, lower, upper }: Series["answer"]): boolean {
  return !exact && (complete || lower < upper);
}

function Total({ answer }: Pick<Series, "answer">): VNode {
  const { count, exact, complete, from, to, asOf } = answer;
  return (
    <div class="total">
      <p>
        <data value={count}>{formatNumber(count)}</data> {!complete && <Incomplete />}{" "}
        <span>{exact ? "exact" : hasInterval(answer) && formatInterval(answer)}</span>
      </p>
      <p class="covered">
        <span>{formatCovered(from, to)}</span>
        <span>
          {complete ? "Complete as of" : "As of"} {formatTime(asOf)} UTC
        </span>
      </p>
    </div>
  );
}

function whyNothing({ complete }: Series["answer"], isNarrowed: boolean): string {
  if (!complete) return "The missing events may have matched.";
  return isNarrowed ? "No event matches what you chose." : "It holds no event.";
}

export function Count({ sketch, view }: PanelProps): VNode {
  const parameters = [...rangeParameters(sketch, view), ...filterParameters(view.filters)];
  const live = useLive([sketch, parameters], () => seriesLoader(sketch, parameters, rangeOf(sketch, view)));
  return (
    <Panel title={`Distinct values of ${sketch.key.join(" + ")}`} kind="count">
      <Answer live={live}>
        {({ answer, points, step }) => (
          <>
            <Total answer={answer} />
            <Caveats answer={answer} />
            {answer.upper === 0 ? (
              <Empty title="Nothing counted">
                {whyNothing(answer, parameters.length > 0)} The pipeline, below, tells what became of events.
              </Empty>
            ) : (
              <Chart
                points={points}
                gaps={step ? answer.gaps : undefined}
                hasInterval={hasInterval(answer)}
                caption={
                  step ? `Per ${step}, in UTC` : "It has no window, so this is its total while you watch"
                }
              />
            )}
          </>
        )}
      </Answer>
    </Panel>
  );
}
