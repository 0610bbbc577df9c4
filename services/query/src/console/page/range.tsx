import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { ALL, presetsOf, rangeOf } from "./data/ranges.ts";
import { BROWSER_ZONE, inputsOf, UTC } from "./data/time.ts";
import type { PanelProps, ViewState } from "./data/view.ts";

const BOUNDS = ["from", "to"] as const;
const LABELS = { from: "From", to: "To" };

function Bounds({ view, zone, change }: ViewState): VNode {
  const form = useRef<HTMLFormElement>(null);
  const input = (name: string): HTMLInputElement =>
    form.current!.elements.namedItem(name) as HTMLInputElement;

  // The inputs are filled in place, since new ones would lose the focus.
  useLayoutEffect(() => {
    for (const bound of BOUNDS)
      [input(bound).value, input(`${bound}-time`).value] = inputsOf(view[bound] ?? "", zone);
  }, [view.from, view.to, zone]);

  function submit(event: Event): void {
    event.preventDefault();
    const [from, to] = BOUNDS.map((bound) =>
      [input(bound).value, input(`${bound}-time`).value].filter(Boolean).join("T"),
    );
    change({ range: from || to ? undefined : ALL, from, to });
  }
  function requireDates(): void {
    for (const bound of BOUNDS) input(bound).required = input(`${bound}-time`).value !== "";
  }
  return (
    <form ref={form} class="fields bounds" onSubmit={submit} onInput={requireDates}>
      <p class="aside">A date with no time stands for the whole day.</p>
      {BOUNDS.map((bound) => (
        <div key={bound} class="field">
          <span aria-hidden="true">{LABELS[bound]}</span>
          <input type="date" name={bound} max="9999-12-30" aria-label={`${LABELS[bound]} date`} />
          <input type="time" name={`${bound}-time`} aria-label={`${LABELS[bound]} time`} />
        </div>
      ))}
      <button class="primary">Apply</button>
    </form>
  );
}

export function RangePicker(props: PanelProps): VNode {
  const { sketch, view, change } = props;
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
      {custom && <Bounds {...props} />}
    </>
  );
}

export function ZonePicker({ zone, change }: ViewState): VNode {
  const options = useMemo(() => {
    const zones = new Set([BROWSER_ZONE, UTC, ...Intl.supportedValuesOf("timeZone"), zone]);
    return Array.from(zones, (each) => <option key={each}>{each}</option>);
  }, [zone]);
  return (
    <select
      class="zone"
      aria-label="Time zone"
      value={zone}
      onChange={({ currentTarget }) => change({ tz: currentTarget.value })}
    >
      {options}
    </select>
  );
}
