// What the user has chosen. It is stored in the URL, under the API's parameter names where those exist.
import { useEffect, useState } from "preact/hooks";
import { type Parameter, queryOf, type Sketch } from "./api.ts";

/** A null value selects the group where the field is missing. */
export interface Filter {
  readonly field: string;
  readonly value: string | null;
}

export interface View {
  readonly sketch?: string;
  /** A duration back from now, or "all". `from` and `to` override it. */
  readonly range?: string;
  readonly from?: string;
  readonly to?: string;
  readonly filters: readonly Filter[];
  /** The parts of the key to look up. */
  readonly key: readonly string[];
}

export interface ViewState {
  readonly view: View;
  readonly change: (changes: Partial<View>) => void;
}

/** What a panel needs: the chosen sketch, and the view. */
export type PanelProps = ViewState & { readonly sketch: Sketch };

const WHERE = "where.";
const SINGLES = ["sketch", "range", "from", "to"] as const;

export const EMPTY_VIEW = parse("");

function parse(search: string): View {
  const parameters = new URLSearchParams(search);
  const filters = [...parameters].flatMap(([name, value]): Filter[] => {
    if (name === "missing") return [{ field: value, value: null }];
    return name.startsWith(WHERE) ? [{ field: name.slice(WHERE.length), value }] : [];
  });
  const [sketch, range, from, to] = SINGLES.map((name) => parameters.get(name) || undefined);
  return { sketch, range, from, to, filters, key: parameters.getAll("key") };
}

export function filterParameters(filters: readonly Filter[]): Parameter[] {
  return filters.map(({ field, value }) => (value === null ? ["missing", field] : [WHERE + field, value]));
}

function searchOf(view: View): string {
  return queryOf([
    ...SINGLES.flatMap((name): Parameter[] => (view[name] ? [[name, view[name]]] : [])),
    ...filterParameters(view.filters),
    ...view.key.map((part): Parameter => ["key", part]),
  ]);
}

export function isChosen(filters: readonly Filter[], { field, value }: Filter): boolean {
  return filters.some((each) => each.field === field && each.value === value);
}

export function toggled(filters: readonly Filter[], filter: Filter): Filter[] {
  return isChosen(filters, filter)
    ? filters.filter((each) => !isChosen([each], filter))
    : [...filters, filter];
}

export function useView(): ViewState {
  const [search, setSearch] = useState(location.search);
  useEffect(() => {
    const follow = (): void => setSearch(location.search);
    addEventListener("popstate", follow);
    return () => removeEventListener("popstate", follow);
  }, []);

  function change(changes: Partial<View>): void {
    const next = searchOf({ ...parse(location.search), ...changes });
    if (next !== location.search) history.pushState(null, "", location.pathname + next);
    setSearch(next);
  }
  return { view: parse(search), change };
}
