// The controls for choosing a sketch, a range and filters, and the panels that suit the chosen sketch.
import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import { Count } from "./count/count.tsx";
import { Groups } from "./count/groups.tsx";
import type { Sketch } from "./data/api.ts";
import { EMPTY_VIEW, type PanelProps, toggled, useView, type ViewState } from "./data/view.ts";
import { Lookup } from "./lookup/lookup.tsx";
import { Empty, GroupValue, Notice } from "./panel.tsx";
import { RangePicker } from "./range.tsx";

function describe({ type, source, window, retain }: Sketch): string {
  const parts = [
    `${type} of ${source}`,
    window ? `${window} windows` : "no window",
    retain && `kept ${retain}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

function Filters({ view: { filters }, change }: ViewState): VNode | null {
  if (filters.length === 0) return null;
  return (
    <div class="filters" role="group" aria-label="Filters">
      {filters.map((filter) => (
        <button
          key={JSON.stringify(filter)}
          title="Remove this filter"
          onClick={() => change({ filters: toggled(filters, filter) })}
        >
          <span>{filter.field}</span> <GroupValue value={filter.value} /> <span aria-hidden="true">×</span>
        </button>
      ))}
    </div>
  );
}

function Panels(props: PanelProps): VNode {
  const { questions, by } = props.sketch;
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

export function Explorer({ sketches }: { sketches: readonly Sketch[] }): VNode {
  const { view, change } = useView();
  const name = view.sketch ?? sketches[0]?.name;
  const sketch = sketches.find((each) => each.name === name);
  useEffect(() => void (document.title = sketch ? `${sketch.name} · sketchd` : "sketchd"), [sketch?.name]);
  if (sketches.length === 0) {
    return (
      <Empty title="No sketch is configured">
        Name a file of them with --config, and start sketchd again.
      </Empty>
    );
  }

  // Always put the sketch in the URL, so that a link keeps its meaning when another sketch becomes the first.
  const viewState: ViewState = { view, change: (changes) => change({ sketch: name, ...changes }) };
  return (
    <>
      <div class="toolbar">
        <select
          aria-label="Sketch"
          value={sketch?.name ?? ""}
          onChange={({ currentTarget }) => change({ ...EMPTY_VIEW, sketch: currentTarget.value })}
        >
          {!sketch && <option value="">Choose a sketch</option>}
          {sketches.map((each) => (
            <option key={each.name} value={each.name}>
              {each.name}
            </option>
          ))}
        </select>
        {sketch && <span class="about">{describe(sketch)}</span>}
        {sketch?.window && <RangePicker sketch={sketch} {...viewState} />}
      </div>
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
