import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type uPlot from "uplot";
import type { Coverage } from "../coverage.tsx";
import { durationMs, isCalendarStep } from "../data/ranges.ts";
import { formatDay, formatInterval, formatMonth, formatNumber, formatTime } from "../format.ts";
import { GroupValue } from "../text.tsx";
import { type Backdrop, createPlot, dataOf } from "./plot.ts";
import type { Point, Series } from "./series.ts";

const MOVES: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };
const STEP_NAMES: Record<string, string> = {
  "1m": "minute",
  "1h": "hour",
  "1d": "day",
  "1w": "week",
  "1mo": "month",
};

export function stepName(step: string): string {
  return STEP_NAMES[step] ?? step;
}

function whenOf({ time }: Point, { step = "", zone }: Series): string {
  if (step === "1mo") return `in ${formatMonth(time, zone)}`;
  if (!isCalendarStep(step)) return `at ${formatTime(time, zone)}`;
  return `${step === "1d" ? "on" : "from"} ${formatDay(time, zone)}`;
}

function describe(point: Point, series: Series, hasInterval: boolean): string {
  const showsInterval =
    hasInterval && !series.lines && formatNumber(point.lower) !== formatNumber(point.upper);
  const notes = [showsInterval && formatInterval(point), point.partial && "partial step"]
    .filter(Boolean)
    .join(", ");
  const count = `${formatNumber(point.count)}${series.lines ? " in all" : ""}`;
  return `${count} ${whenOf(point, series)}${notes && ` (${notes})`}`;
}

function backdropOf({ answer, step, zone }: Series, { added }: Coverage): Backdrop {
  const gaps = (step ? (answer.gaps ?? []) : []).map(({ from, to }) => {
    const start = from ?? answer.from;
    return { from: start ? Date.parse(start) : -Infinity, to: Date.parse(to) };
  });
  return { zone, stepMs: durationMs(step?.replace(/^\d+mo$/, "28d") ?? "") || 0, gaps, added };
}

interface ChartProps {
  series: Series;
  coverage: Coverage;
  hasInterval: boolean;
}

/** For the keyboard and for screen readers, the chart is a slider over its points. */
export function Chart({ series, coverage, hasInterval }: ChartProps): VNode {
  const { points, lines = [], step, zone } = series;
  const backdrop = useRef<Backdrop>(null!);
  backdrop.current = backdropOf(series, coverage);
  const element = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const [pointed, setPointed] = useState<number>();

  useLayoutEffect(() => {
    const box = element.current!;
    const created = (plot.current = createPlot(box, lines.length, () => backdrop.current, setPointed));
    const sizes = new ResizeObserver(() =>
      created.setSize({ width: box.clientWidth, height: box.clientHeight }),
    );
    sizes.observe(box);
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    scheme.onchange = () => created.redraw();
    return () => {
      scheme.onchange = null;
      sizes.disconnect();
      created.destroy();
    };
  }, [lines.length]);
  useLayoutEffect(
    () =>
      plot.current?.setData(
        dataOf(
          points,
          lines.map((line) => line.points),
        ),
      ),
    [series],
  );

  const last = points.length - 1;
  const index = Math.min(pointed ?? last, last);
  const reading = points[index] && describe(points[index], series, hasInterval);
  const spoken = lines.map(
    (line) => `${line.value ?? "missing"}: ${formatNumber(line.points[index]?.count)}`,
  );
  const caption = step
    ? `Per ${stepName(step)}, in ${zone}`
    : "It has no window, so this is its total while you watch";

  function move(event: KeyboardEvent): void {
    const by = MOVES[event.key];
    const target = by && points[Math.max(0, Math.min(last, index + by))];
    if (!target) return;
    event.preventDefault();
    plot.current?.setCursor({ left: Math.max(0, plot.current.valToPos(target.time, "x")), top: 0 });
  }

  return (
    <figure>
      <figcaption>
        <span class="keys">
          <span>{caption}</span>{" "}
          {backdrop.current.gaps.length > 0 && (
            <span class="key gap">
              {coverage.isCut && series.answer.gaps?.length === 1 ? "expired" : "events are missing"}
            </span>
          )}{" "}
          {coverage.added.length > 0 && <span class="key added">added by whole windows</span>}
        </span>{" "}
        <span class="reading">{reading}</span>
      </figcaption>
      <div
        ref={element}
        class="chart"
        tabIndex={0}
        role="slider"
        aria-label={caption}
        aria-valuemin={0}
        aria-valuemax={last}
        aria-valuenow={index}
        aria-valuetext={[reading, ...spoken].join("; ")}
        onKeyDown={move}
      />
      {lines.length > 0 && (
        <ul class="legend">
          {lines.map(({ value, points }, rank) => (
            <li key={rank} style={{ "--colour": `var(--line-${rank})` }} title={value ?? undefined}>
              <GroupValue value={value} /> <span>{formatNumber(points[index]?.count)}</span>
            </li>
          ))}
        </ul>
      )}
    </figure>
  );
}
