// The controls for choosing a sketch, a range and filters, and the panels that suit the chosen sketch.
import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { Count } from "./count/count.tsx";
import { Groups } from "./count/groups.tsx";
import type { Sketch } from "./data/api.ts";
import { EMPTY_VIEW, type PanelProps, type ViewState } from "./data/view.ts";
import { Filters } from "./filters.tsx";
import { useHeights } from "./heights.ts";
import { Lookup } from "./lookup/lookup.tsx";
import { Empty, Notice } from "./panel.tsx";
import { RangePicker, ZonePicker } from "./range.tsx";

function describe({ type, source, window, retain }: Sketch): string {
  const parts = [
    `${type} of ${source}`,
    window ? `${window} windows` : "no window",
    retain && `kept ${retain}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

function Panels(props: PanelProps): VNode {
  const { questions, by } = props.sketch;
  const { view, zone } = props;
  useHeights([view.range, view.from, view.to, view.step, view.by, zone]);
  return (
    <>
      <Filters {...props} />
      {questions.includes("count") && <Count {...props} />}
      {questions.includes("count") && by.length > 0 && (
        <div class="columns">
          {by.map((field) => (
            <Groups key={field} field={field} {...props} />
          ))}
        </div>
      )}
      {questions.includes("contains") && <Lookup {...props} />}
    </>
  );
}

interface ExplorerProps extends ViewState {
  sketches: readonly Sketch[];
  /** Set if it replaces a form that had the focus. */
  takesFocus: boolean;
}

export function Explorer({ sketches, takesFocus, view, zone, change }: ExplorerProps): VNode {
  const name = view.sketch ?? sketches[0]?.name;
  const sketch = sketches.find((each) => each.name === name);
  const menu = useRef<HTMLSelectElement>(null);
  useEffect(() => void (document.title = sketch ? `${sketch.name} · sketchd` : "sketchd"), [sketch?.name]);
  useLayoutEffect(() => {
    // The user may have moved on while the sketches loaded.
    if (takesFocus && document.activeElement === document.body) menu.current?.focus();
  }, []);
  if (sketches.length === 0) {
    return (
      <Empty title="No sketch is configured">
        Name a file of them with --config, and start sketchd again.
      </Empty>
    );
  }

  // Always put the sketch in the URL, so that a link keeps its meaning when another sketch becomes the first.
  const viewState: ViewState = { view, zone, change: (changes) => change({ sketch: name, ...changes }) };
  return (
    <>
      <div class="toolbar">
        <select
          ref={menu}
          class="sketch"
          aria-label="Sketch"
          value={sketch?.name ?? ""}
          onChange={({ currentTarget }) =>
            change({ ...EMPTY_VIEW, sketch: currentTarget.value, tz: view.tz })
          }
        >
          {!sketch && <option value="">Choose a sketch</option>}
          {sketches.map((each) => (
            <option key={each.name} value={each.name}>
              {each.name}
            </option>
          ))}
        </select>
        <span class="about">{sketch && describe(sketch)}</span>
        <ZonePicker {...viewState} />
        {sketch?.window && <RangePicker sketch={sketch} {...viewState} />}
      </div>
      {view.tz && view.tz !== zone && (
        <Notice tone="warn" title="No such time zone">
          This browser knows none named “{view.tz}”, so times are in {zone}.
        </Notice>
      )}
      {sketch ? (
        <Panels key={name} sketch={sketch} {...viewState} />
      ) : (
        <Notice tone="bad" title="No such sketch">
          This server has none named “{name}”.
        </Notice>
      )}
    </>
  );
}
