import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Sketch } from "../data/api.ts";
import type { Filter, PanelProps } from "../data/view.ts";

interface FormValues {
  readonly key: readonly string[];
  readonly filters: readonly Filter[];
}

/** A Bloom filter hashes the group into the key, so it can't search all groups as a bitmap does. */
function needsGroup({ type }: Sketch): boolean {
  return type === "bloom";
}

export function LookupForm({ sketch, view, change }: PanelProps): VNode {
  // Edits are kept until the view changes, as when the user goes back or picks a filter.
  const basis = JSON.stringify([view.key, view.filters]);
  const [edited, setEdited] = useState<{ basis: string; values: FormValues }>();
  const { key, filters } = edited?.basis === basis ? edited.values : view;
  const edit = (changes: Partial<FormValues>): void =>
    setEdited({ basis, values: { key, filters, ...changes } });

  const setPart = (index: number, text: string): void =>
    edit({ key: sketch.key.map((_, each) => (each === index ? text : (key[each] ?? ""))) });
  const setGroup = (field: string, value: string | null): void =>
    edit({
      filters: [
        ...filters.filter((each) => each.field !== field),
        ...(value === "" ? [] : [{ field, value }]),
      ],
    });

  function submit(event: Event): void {
    event.preventDefault();
    setEdited(undefined);
    change({ key, filters });
  }

  return (
    <form class="fields" onSubmit={submit}>
      {sketch.key.map((field, index) => (
        <label key={index} class="field">
          {field}
          <input
            required
            autocapitalize="off"
            spellcheck={false}
            value={key[index] ?? ""}
            onInput={({ currentTarget }) => setPart(index, currentTarget.value)}
          />
        </label>
      ))}
      {sketch.by.map((field) => {
        const value = filters.find((each) => each.field === field)?.value;
        return (
          <div key={field} class="group-field">
            <label class="field">
              <span>in {field}</span>
              <input
                required={needsGroup(sketch) && value === undefined}
                disabled={value === null}
                placeholder={needsGroup(sketch) || value === null ? "" : "any"}
                autocapitalize="off"
                spellcheck={false}
                value={value ?? ""}
                onInput={({ currentTarget }) => setGroup(field, currentTarget.value)}
              />
            </label>
            <label class="tick">
              <input
                type="checkbox"
                aria-label={`${field} is missing`}
                checked={value === null}
                onChange={({ currentTarget }) => setGroup(field, currentTarget.checked ? null : "")}
              />
              missing
            </label>
          </div>
        );
      })}
      <button class="primary">Look up</button>
    </form>
  );
}
