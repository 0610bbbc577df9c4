import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { ALL, presetsOf, rangeOf } from "./data/ranges.ts";
import type { PanelProps, ViewState } from "./data/view.ts";

const BOUNDS = ["from", "to"] as const;

/** The API reads a time with no offset as UTC, so the inputs' values are sent unchanged. */
function Bounds({ view, change }: ViewState): VNode {
  function submit(event: Event): void {
    event.preventDefault();
    const form = new FormData(event.target as HTMLFormElement);
    const [from, to] = BOUNDS.map((name) => form.get(name) as string);
    change({ range: from || to ? undefined : ALL, from, to });
  }
  return (
    <form class="fields bounds" onSubmit={submit}>
      {BOUNDS.map((name) => (
        <label key={`${name} ${view[name]}`} class="field">
          {name} (UTC)
          <input type="datetime-local" name={name} defaultValue={view[name]} />
        </label>
      ))}
      <button class="primary">Apply</button>
    </form>
  );
}

export function RangePicker({ sketch, view, change }: PanelProps): VNode {
  const [opened, setOpened] = useState(false);
  const range = rangeOf(sketch, view);
  const custom = opened || range === undefined;

  function choose(preset: string): void {
    setOpened(false);
    change({ range: preset, from: undefined, to: undefined });
  }
  return (
    <>
      <div class="segments" role="group" aria-label="Range">
        {[...presetsOf(sketch), ALL].map((preset) => (
          <button key={preset} aria-pressed={preset === range} onClick={() => choose(preset)}>
            {preset === ALL ? "All" : preset}
          </button>
        ))}
        <button aria-pressed={range === undefined} aria-expanded={custom} onClick={() => setOpened(!opened)}>
          Custom
        </button>
      </div>
      {custom && <Bounds view={view} change={change} />}
    </>
  );
}
