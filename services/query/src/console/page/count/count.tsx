import type { VNode } from "preact";
import { type Coverage, coverageOf, Covers, Marks } from "../coverage.tsx";
import { useLive } from "../data/live.ts";
import { questionOf, rangeOf, stepsOf } from "../data/ranges.ts";
import type { PanelProps } from "../data/view.ts";
import { CopyCurl } from "../export/curl.tsx";
import { DownloadCsv } from "../export/csv.tsx";
import { formatInterval, formatNumber } from "../format.ts";
import { Caveats, isLate } from "../freshness.tsx";
import { Answer, Empty, Panel } from "../panel.tsx";
import { Chart, stepName } from "./chart.tsx";
import { type Series, seriesLoader, stepQuestion } from "./series.ts";

/** An incomplete answer is never exact, but an interval with equal ends would suggest that it is. */
function hasInterval({ exact, complete, lower, upper }: Series["answer"]): boolean {
  return !exact && (complete || lower < upper);
}

/** Why a range has no count at all, not even 0. */
function whyNoFigure(
  { upper }: Series["answer"],
  coverage: Coverage,
): [title: string, text: string] | undefined {
  if (upper > 0) return undefined;
  if (coverage.isExpired) return ["This range has expired", "The sketch no longer keeps any of its events."];
  if (coverage.isEmpty) return ["This range is empty", "It ends where it starts."];
  return coverage.isFuture ? ["This range is in the future", "Its events have yet to happen."] : undefined;
}

function whyNothing({ complete }: Series["answer"], isNarrowed: boolean): [title: string, text: string] {
  const cause = isNarrowed ? "No event matches what you chose." : "It holds no event.";
  const pointer = "The pipeline, below, tells what became of events.";
  return ["Nothing counted", `${complete ? cause : "The missing events may have matched."} ${pointer}`];
}

function Result({ series, ...props }: PanelProps & { series: Series }): VNode {
  const { sketch, zone } = props;
  const { answer } = series;
  const question = questionOf(props);
  const coverage = coverageOf(question, answer);
  const noFigure = whyNoFigure(answer, coverage);
  const isNarrowed = Boolean(question.from ?? question.to) || props.view.filters.length > 0;
  const [title, text] = noFigure ?? whyNothing(answer, isNarrowed);
  return (
    <>
      <div class="total">
        <p>
          {noFigure ? (
            <data aria-label="No count">–</data>
          ) : (
            <data value={answer.count}>{formatNumber(answer.count)}</data>
          )}{" "}
          <span class="precision">
            {!noFigure &&
              (answer.exact ? !isLate(answer) && "exact" : hasInterval(answer) && formatInterval(answer))}
          </span>{" "}
          <Marks sketch={sketch} answer={answer} coverage={coverage} />
        </p>
        <Covers sketch={sketch} answer={answer} coverage={coverage} zone={zone} />
      </div>
      <Caveats answer={answer} zone={zone} />
      {series.zone !== zone && (
        <p class="aside">
          These steps are in {series.zone}, since the sketch's {sketch.window} windows can't form whole days
          in {zone}.
        </p>
      )}
      {answer.upper === 0 ? (
        <Empty title={title}>{text}</Empty>
      ) : (
        <Chart series={series} coverage={coverage} hasInterval={hasInterval(answer)} />
      )}
    </>
  );
}

interface MenuProps {
  label: string;
  value: string | undefined;
  /** The name of the choice that leaves the value unset. */
  unset: string;
  values: readonly string[];
  nameOf: (value: string) => string;
  onChange: (value: string) => void;
}

function Menu({ label, value = "", unset, values, nameOf, onChange }: MenuProps): VNode {
  return (
    <select aria-label={label} value={value} onChange={({ currentTarget }) => onChange(currentTarget.value)}>
      {[...new Set(["", ...values, value])].map((each) => (
        <option key={each} value={each}>
          {each ? nameOf(each) : unset}
        </option>
      ))}
    </select>
  );
}

export function Count(props: PanelProps): VNode {
  const { sketch, view, zone, change } = props;
  const question = questionOf(props);
  const by = sketch.window ? view.by : undefined;
  const choices = { question, range: rangeOf(sketch, view), step: view.step, zone, by };
  const live = useLive([sketch, choices], () => seriesLoader(sketch, choices));
  const shown = live.value ?? { step: sketch.window ? view.step : undefined, zone };
  const exported = { ...stepQuestion(question, shown), by: by ? [by] : undefined };
  const tools = (
    <>
      {sketch.window && (
        <div class="menus">
          <Menu
            label="Step"
            value={view.step}
            unset="Automatic step"
            values={stepsOf(sketch.window)}
            nameOf={(step) => `Per ${stepName(step)}`}
            onChange={(step) => change({ step })}
          />
          {sketch.by.length > 0 && (
            <Menu
              label="Lines"
              value={by}
              unset="Total only"
              values={sketch.by}
              nameOf={(field) => `Lines by ${field}`}
              onChange={(field) => change({ by: field })}
            />
          )}
        </div>
      )}
      <DownloadCsv sketch={sketch} question={exported} isReady={live.value !== undefined} />
      <CopyCurl sketch={sketch} path="count" question={exported} />
    </>
  );
  return (
    <Panel title={`Distinct values of ${sketch.key.join(" + ")}`} kind="count" tools={tools}>
      <Answer live={live}>{(series) => <Result series={series} {...props} />}</Answer>
    </Panel>
  );
}
