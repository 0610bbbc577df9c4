import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { type Filter, type PanelProps, toggled } from "./data/view.ts";
import { GroupValue } from "./text.tsx";

/** It takes one line even when it is empty, so that a first filter moves nothing below it. */
export function Filters({ sketch, view: { filters }, change }: PanelProps): VNode | null {
  const group = useRef<HTMLDivElement>(null);
  if (filters.length === 0 && (sketch.by.length === 0 || !sketch.questions.includes("count"))) return null;

  function remove(filter: Filter): void {
    group.current?.focus();
    change({ filters: toggled(filters, filter) });
  }
  return (
    <div ref={group} class="filters" role="group" aria-label="Filters" tabIndex={-1}>
      {filters.length === 0 && <span class="aside">All groups. Choose a value below to filter by it.</span>}
      {filters.map((filter) => (
        <button key={JSON.stringify(filter)} title="Remove this filter" onClick={() => remove(filter)}>
          <span>{filter.field}</span> <GroupValue value={filter.value} /> <b aria-hidden="true">×</b>
        </button>
      ))}
    </div>
  );
}
