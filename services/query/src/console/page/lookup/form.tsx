import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Sketch } from "../data/api.ts";
import type { Choice, Filter } from "../data/view.ts";

interface Draft {
  readonly key: readonly string[];
  readonly filters: readonly Filter[];
}

/** A Bloom filter hashes the group into the key, so it can't search all groups as a bitmap does. */
function needsGroup({ type }: Sketch): boolean {
  return type === "bloom";
}

export function LookupForm({ sketch, view, change }: Choice & { sketch: Sketch }): VNode {
  // What is typed holds until the view changes under it.
  const basis = JSON.stringify([view.key, view.filters]);
  const [edited, setEdited] = useState<{ basis: string; draft: Draft }>();
  const { key, filters } = edited?.basis === basis ? edited.draft : view;
  const edit = (changes: Partial<Draft>): void => setEdited({ basis, draft: { key, filters, ...changes } });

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
              in {field}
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
