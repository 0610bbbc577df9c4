import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type uPlot from "uplot";
import type { ShownGap } from "../data/api.ts";
import { formatInterval, formatNumber, formatTime } from "../format.ts";
import { createPlot, dataOf } from "./plot.ts";
import type { Point } from "./series.ts";

const MOVES: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

function describe(point: Point, hasInterval: boolean): string {
  const notes = [hasInterval && formatInterval(point), point.partial && "partial step"]
    .filter(Boolean)
    .join(", ");
  return `${formatNumber(point.count)} at ${formatTime(point.time)}${notes && ` (${notes})`}`;
}

interface ChartProps {
  points: readonly Point[];
  gaps?: readonly ShownGap[];
  caption: string;
  hasInterval: boolean;
}

/** For the keyboard and for screen readers, the chart is a slider over its points. */
export function Chart({ points, gaps = [], caption, hasInterval }: ChartProps): VNode {
  const shaded = useRef(gaps);
  shaded.current = gaps;
  const element = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const [pointed, setPointed] = useState<number>();

  useLayoutEffect(() => {
    const box = element.current!;
    const created = (plot.current = createPlot(box, setPointed, () => shaded.current));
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
  }, []);
  useLayoutEffect(() => plot.current?.setData(dataOf(points)), [points]);

  const last = points.length - 1;
  const index = Math.min(pointed ?? last, last);
  const reading = points[index] && describe(points[index], hasInterval);

  function move(event: KeyboardEvent): void {
    const by = MOVES[event.key];
    const target = by && points[Math.max(0, Math.min(last, index + by))];
    if (!target) return;
    event.preventDefault();
    plot.current?.setCursor({ left: Math.max(0, plot.current.valToPos(target.time / 1000, "x")), top: 0 });
  }

  return (
    <figure>
      <figcaption>
        <span>
          {caption}
          {gaps.length > 0 && <span class="gap-key">events are missing</span>}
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
        aria-valuetext={reading}
        onKeyDown={move}
      />
    </figure>
  );
}
