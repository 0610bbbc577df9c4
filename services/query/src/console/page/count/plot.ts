// How uPlot draws a series: the total within its interval or a line for each group, dashed where a step is partial.
import uPlot from "uplot";
import type { Stretch } from "../coverage.tsx";
import { formatCompact } from "../format.ts";
import type { Point } from "./series.ts";
import { ticksOf } from "./ticks.ts";

const FONT = "12px Inter, system-ui, sans-serif";
const DOTS_MAX = 40;
const SLIVER_PX = 4;
const TICK_SPACE_PX = 68;
/** How far the axis reaches beyond the points for a shaded stretch, as a share of their span. */
const MARGIN_SHARE_MAX = 0.15;
const WHOLE_SPACINGS = Array.from({ length: 16 }, (_, power) =>
  [1, 2, 5].map((digit) => digit * 10 ** power),
).flat();
const LONE_POINT_MARGIN_MS = 120_000;

/** What the plot reads at each draw, besides its data. */
export interface Backdrop {
  readonly zone: string;
  /** Ticks are no closer than this, so that daily counts get dates. */
  readonly stepMs: number;
  /** Where events are missing. */
  readonly gaps: readonly Stretch[];
  /** What whole windows add to the range. */
  readonly added: readonly Stretch[];
}

/** The solid line and the dashed one. A partial step with no count is not known to be 0, so neither shows it. */
function strokesOf(points: readonly Point[]): (number | null)[][] {
  const nearPartial = (index: number): boolean =>
    [-1, 0, 1].some((offset) => points[index + offset]?.partial);
  return [
    points.map(({ count, partial }) => (partial ? null : count)),
    points.map(({ count, partial }, index) => (nearPartial(index) && (count > 0 || !partial) ? count : null)),
  ];
}

export function dataOf(total: readonly Point[], lines: readonly (readonly Point[])[]): uPlot.AlignedData {
  const times = total.map(({ time }) => time);
  if (lines.length > 0) return [times, ...lines.flatMap(strokesOf)];
  return [times, total.map(({ upper }) => upper), total.map(({ lower }) => lower), ...strokesOf(total)];
}

/** With no `lines`, it plots the total. */
export function createPlot(
  element: HTMLElement,
  lines: number,
  backdrop: () => Backdrop,
  onPoint: (index: number | undefined) => void,
): uPlot {
  // Colours are read at each draw, so that a change of colour scheme needs only a redraw.
  const colour = (name: string) => (): string => getComputedStyle(element).getPropertyValue(`--${name}`);
  const axis = { font: FONT, stroke: colour("muted"), ticks: { show: false } };
  const bound = { stroke: "transparent", points: { show: false } };
  const strokes = (name: string, fill?: () => string): uPlot.Series[] => {
    const points = {
      show: ({ data }: uPlot) => data[0].length <= DOTS_MAX,
      filter: lonePoints,
      size: 6,
      fill: colour(name),
    };
    const line = { stroke: colour(name), width: 2, points };
    return [
      { ...line, fill },
      { ...line, dash: [4, 4] },
    ];
  };
  const series =
    lines > 0
      ? Array.from({ length: lines }, (_, index) => strokes(`line-${index}`)).flat()
      : [bound, bound, ...strokes("accent", colour("wash"))];

  let labels: string[] = [];
  const splits = ({ bbox }: uPlot, _axis: number, from: number, to: number): number[] => {
    const { zone, stepMs } = backdrop();
    const room = Math.max(1, bbox.width / uPlot.pxRatio / TICK_SPACE_PX);
    const ticks = ticksOf(from, to, zone, Math.max(stepMs, (to - from) / room));
    labels = ticks.map(({ label }) => label);
    return ticks.map(({ time }) => time);
  };
  const options: uPlot.Options = {
    width: element.clientWidth,
    height: element.clientHeight,
    ms: 1,
    padding: [10, 26, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: {
      x: {
        range: ({ data: [times] }) => spanOf(times[0] ?? 0, times[times.length - 1] ?? 0, backdrop()),
      },
      y: { range: (_plot, _min, max) => [0, Math.max(1, max * 1.08)] },
    },
    axes: [
      {
        ...axis,
        grid: { show: false },
        ticks: { stroke: colour("edge"), width: 1, size: 4 },
        size: 30,
        space: 1,
        splits,
        values: () => labels,
      },
      {
        ...axis,
        grid: { stroke: colour("line"), width: 1 },
        size: 46,
        space: 36,
        incrs: WHOLE_SPACINGS,
        values: (_plot, ticks) => ticks.map(formatCompact),
      },
    ],
    series: [{}, ...series],
    bands: lines > 0 ? [] : [{ series: [1, 2], fill: colour("band") }],
    hooks: {
      drawClear: [
        (plot) => shade(plot, backdrop().added, colour("added")()),
        (plot) => shade(plot, backdrop().gaps, colour("gap")()),
      ],
      setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)],
    },
  };
  return new uPlot(options, [[], ...series.map(() => [])], element);
}

/** Where the points are too many for dots, one with no neighbour still gets its dot, since no line shows it. */
function lonePoints({ data }: uPlot, series: number, showsAll: boolean): number[] | null {
  if (showsAll) return null;
  const has = (index: number): boolean => data[series]?.[index] != null;
  return Array.from(data[0], (_, index) => index).filter(
    (index) => has(index) && !has(index - 1) && !has(index + 1),
  );
}

/** A stretch that is short, or lies beyond the axis, still gets a thin strip. */
function shade(plot: uPlot, stretches: readonly Stretch[], fill: string): void {
  const { ctx, bbox } = plot;
  const sliver = SLIVER_PX * uPlot.pxRatio;
  const xOf = (time: number): number => plot.valToPos(time, "x", true);
  ctx.save();
  ctx.fillStyle = fill;
  ctx.beginPath();
  for (const { from, to } of stretches) {
    const left = Math.max(bbox.left, Math.min(xOf(from), bbox.left + bbox.width - sliver));
    const right = Math.max(left + sliver, Math.min(xOf(to), bbox.left + bbox.width));
    ctx.rect(left, bbox.top, right - left, bbox.height);
  }
  ctx.fill();
  ctx.restore();
}

/** The range of the x axis: the points, and some of what is shaded beside them. */
function spanOf(first: number, last: number, { stepMs, gaps, added }: Backdrop): uPlot.Range.MinMax {
  if (first === last)
    return [first - (stepMs || LONE_POINT_MARGIN_MS), last + (stepMs || LONE_POINT_MARGIN_MS)];
  const margin = Math.max(stepMs, MARGIN_SHARE_MAX * (last - first));
  const shaded = [...gaps, ...added];
  return [
    Math.max(first - margin, Math.min(first, ...shaded.map(({ from }) => from))),
    Math.min(last + margin, Math.max(last, ...shaded.map(({ to }) => to))),
  ];
}
