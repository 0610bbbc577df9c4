// How uPlot draws a series: a line within its interval, dashed where a step is partial, over shaded gaps.
import uPlot from "uplot";
import type { ShownGap } from "../data/api.ts";
import { formatCompact } from "../format.ts";
import type { Point } from "./series.ts";

const FONT = "12px Inter, system-ui, sans-serif";
const DOTS_MAX = 40;
const SLIVER_PX = 4;
const [MINUTE, HOUR, DAY] = [60, 3600, 86_400];
/** Each row has a minimum tick spacing, the label, and the labels for where the year, month or day changes. */
const TICKS = [
  [365 * DAY, "{YYYY}", null, null, null, null, null, null, 0],
  [28 * DAY, "{MMM}", "{MMM} {YYYY}", null, null, null, null, null, 0],
  [DAY, "{MMM} {D}", null, null, null, null, null, null, 0],
  [HOUR, "{HH}:{mm}", null, null, "{MMM} {D}", null, null, null, 0],
  [MINUTE, "{HH}:{mm}", null, null, null, null, null, null, 0],
  [0.001, "{HH}:{mm}:{ss}", null, null, null, null, null, null, 0],
];

export function dataOf(points: readonly Point[]): uPlot.AlignedData {
  const nearPartial = (index: number): boolean =>
    [-1, 0, 1].some((offset) => points[index + offset]?.partial);
  return [
    points.map(({ time }) => time / 1000),
    points.map(({ upper }) => upper),
    points.map(({ lower }) => lower),
    points.map(({ count, partial }) => (partial ? null : count)),
    points.map(({ count }, index) => (nearPartial(index) ? count : null)),
  ];
}

export function createPlot(
  element: HTMLElement,
  onPoint: (index: number | undefined) => void,
  gaps: () => readonly ShownGap[],
): uPlot {
  // Colours are read at each draw, so that a change of colour scheme needs only a redraw.
  const colour = (name: string) => (): string => getComputedStyle(element).getPropertyValue(`--${name}`);
  const axis = { font: FONT, stroke: colour("muted"), ticks: { show: false } };
  const bound = { stroke: "transparent", points: { show: false } };
  const line = {
    stroke: colour("accent"),
    width: 2,
    points: { show: ({ data }: uPlot) => data[0].length <= DOTS_MAX, size: 6, fill: colour("accent") },
  };
  const options: uPlot.Options = {
    width: element.clientWidth,
    height: element.clientHeight,
    padding: [10, 20, 0, 0],
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: {
      x: { range: ({ data }, min, max) => around(data[0], min, max) },
      y: { range: (_plot, _min, max) => [0, Math.max(1, max * 1.08)] },
    },
    axes: [
      { ...axis, grid: { show: false }, values: TICKS, space: 72, size: 30 },
      {
        ...axis,
        grid: { stroke: colour("line"), width: 1 },
        size: 46,
        space: 36,
        values: (_plot, ticks) => ticks.map((tick) => (Number.isInteger(tick) ? formatCompact(tick) : "")),
      },
    ],
    series: [{}, bound, bound, { ...line, fill: colour("wash") }, { ...line, dash: [4, 4] }],
    bands: [{ series: [1, 2], fill: colour("band") }],
    hooks: {
      drawClear: [(plot) => shade(plot, gaps(), colour("gap")())],
      setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)],
    },
  };
  return new uPlot(options, dataOf([]), element);
}

/** Shades the gaps. One that is short, or lies beyond the first or last point, still gets a thin strip. */
function shade(plot: uPlot, gaps: readonly ShownGap[], fill: string): void {
  const { ctx, bbox } = plot;
  const sliver = SLIVER_PX * uPlot.pxRatio;
  const xOf = (time: string | null): number =>
    time ? plot.valToPos(Date.parse(time) / 1000, "x", true) : -Infinity;
  ctx.save();
  ctx.fillStyle = fill;
  ctx.beginPath();
  for (const { from, to } of gaps) {
    const left = Math.max(bbox.left, Math.min(xOf(from), bbox.left + bbox.width - sliver));
    const right = Math.max(left + sliver, Math.min(xOf(to), bbox.left + bbox.width));
    ctx.rect(left, bbox.top, right - left, bbox.height);
  }
  ctx.fill();
  ctx.restore();
}

/** The range of the x axis. Left alone, uPlot would show years around a single point. */
function around(times: ArrayLike<number>, min: number, max: number): uPlot.Range.MinMax {
  const only = times.length === 1 ? times[0] : undefined;
  return only === undefined ? [min, max] : [only - 2 * MINUTE, only + 2 * MINUTE];
}
