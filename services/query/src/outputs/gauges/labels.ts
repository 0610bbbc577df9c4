// Names a row's series. Two groups must never have the same labels, or Prometheus would keep only one of them.
import { badRequest, quote } from "../../errors.ts";

/** `missing` lists the labels whose field is null, since Prometheus can't tell an empty label from none. */
const OWN_LABELS = ["output", "missing"];

/** The label of each `by` field. Throws if one would be the same as another label. */
export function labelNames(by: readonly string[]): string[] {
  // Names that start with two underscores are reserved for Prometheus.
  const names = by.map((field) => field.replace(/\W/gu, "_").replace(/^_+|^(?=\d)/, "_"));
  for (const [index, name] of names.entries()) {
    const first = names.indexOf(name);
    if (first === index && !OWN_LABELS.includes(name)) continue;
    const other = first === index ? "sketchd sets itself" : `${quote(by[first]!)} has too`;
    const problem = `${quote(by[index]!)} would have the label ${name}, which ${other}`;
    throw badRequest(`${problem}; give the field another name in its source's fields`);
  }
  return names;
}

/** A row's labels, other than `output`, as pairs of name and value. */
export function labelsOf(names: readonly string[], values: readonly (string | null)[]): [string, string][] {
  const missing = names.filter((_, index) => values[index] === null).join();
  const labels = names.map((name, index): [string, string] => [name, values[index] ?? ""]);
  return missing ? [...labels, ["missing", missing]] : labels;
}
