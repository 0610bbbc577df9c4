// What the user has chosen. It is stored in the URL, under the API's parameter names where those exist.
import { useEffect, useState } from "preact/hooks";
import type { Sketch, Where } from "./api.ts";
import { BROWSER_ZONE, isZone, UTC } from "./time.ts";

type Parameter = [name: string, value: string];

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
  /** A date with no time includes that day. */
  readonly to?: string;
  /** Unset to let the console choose. */
  readonly step?: string;
  readonly tz?: string;
  /** The field whose top groups get a line each. */
  readonly by?: string;
  readonly filters: readonly Filter[];
  /** The parts of the key to look up. */
  readonly key: readonly string[];
}

export interface ViewState {
  readonly view: View;
  /** The zone in which times are read and shown. */
  readonly zone: string;
  readonly change: (changes: Partial<View>) => void;
}

/** What a panel needs: the chosen sketch, and the view. */
export type PanelProps = ViewState & { readonly sketch: Sketch };

const WHERE = "where.";
const SINGLES = ["sketch", "range", "from", "to", "step", "tz", "by"] as const;

export const EMPTY_VIEW = parse("");

function parse(search: string): View {
  const parameters = new URLSearchParams(search);
  const filters = [...parameters].flatMap(([name, value]): Filter[] => {
    if (name === "missing") return [{ field: value, value: null }];
    return name.startsWith(WHERE) ? [{ field: name.slice(WHERE.length), value }] : [];
  });
  const [sketch, range, from, to, step, tz, by] = SINGLES.map((name) => parameters.get(name) || undefined);
  return { sketch, range, from, to, step, tz, by, filters, key: parameters.getAll("key") };
}

export function whereOf(filters: readonly Filter[]): Where {
  const valuesOf = (field: string): Where[string] =>
    filters.filter((each) => each.field === field).map(({ value }) => value);
  return Object.fromEntries(filters.map(({ field }) => [field, valuesOf(field)]));
}

export function filterParameter({ field, value }: Filter): Parameter {
  return value === null ? ["missing", field] : [WHERE + field, value];
}

function searchOf(view: View): string {
  const query = new URLSearchParams([
    ...SINGLES.flatMap((name): Parameter[] => (view[name] ? [[name, view[name]]] : [])),
    ...view.filters.map(filterParameter),
    ...view.key.map((part): Parameter => ["key", part]),
  ]).toString();
  return query && `?${query}`;
}

/** A link that has times but no zone is in UTC, as in the API, so that it means the same in every browser. */
function zoneOf({ tz, from, to }: View): string {
  if (tz) return isZone(tz) ? tz : UTC;
  return (from ?? to) ? UTC : BROWSER_ZONE;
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
    const before = parse(location.search);
    const after = { ...before, ...changes };
    const needsZone = after.from || after.to || after.step;
    const next = searchOf({ ...after, tz: after.tz ?? (needsZone && zoneOf(before)) });
    if (next !== location.search) history.pushState(null, "", location.pathname + next);
    setSearch(next);
  }
  const view = parse(search);
  return { view, zone: zoneOf(view), change };
}
