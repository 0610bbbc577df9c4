// Writes options as the API's parameters. Unknown ones are passed on, so that the server refuses a misspelt one.
import { badRequest } from "./errors.ts";
import { requireSafe } from "./json.ts";
import type { Cells, Value, Where } from "./options.ts";

export function pathOf(kind: "sketches" | "sources", name: string, call: string, options?: object): string {
  const query = options ? queryOf(options) : "";
  return `/v1/${kind}/${encodeURIComponent(name)}/${call}${query && `?${query}`}`;
}

function queryOf({ where, ...others }: Cells): string {
  const query = new URLSearchParams();
  for (const [field, values] of entriesOf(where)) {
    for (const value of values) {
      if (value === null) query.append("missing", field);
      else query.append(`where.${field}`, textOf(field, value));
    }
  }
  for (const [name, values] of Object.entries<unknown>(others)) {
    if (values === undefined) continue;
    for (const value of name === "by" ? [values].flat() : [values]) query.append(name, textOf(name, value));
  }
  return query.toString();
}

/** For a request's body, in which JSON would drop an undefined value. */
export function checked<Options extends Cells>(options: Options): Options {
  entriesOf(options.where);
  return options;
}

/** Refuses a filter that would vanish on the way, and so select, or delete, every group. */
function entriesOf(where: Where | undefined): [string, (Value | null)[]][] {
  if (where === undefined) return [];
  if (Object.prototype.toString.call(where) !== "[object Object]")
    throw badRequest('where must be a plain object, such as { country: "DE" }');
  return Object.entries(where).map(([field, given]) => {
    const values = [given].flat();
    if (values.length === 0 || values.some((value) => value === undefined))
      throw badRequest(`where.${field} has no value; give one, or null for the group that lacks the field`);
    return [field, values];
  });
}

function textOf(name: string, value: unknown): string {
  if (typeof value === "number") return decimalOf(value);
  if (typeof value === "string" || typeof value === "bigint" || typeof value === "boolean")
    return String(value);
  const time = (value as Partial<Date> | null)?.toJSON?.();
  if (typeof time === "string") return time;
  throw badRequest(`${name} must be a string, a number, a bigint, a boolean or a valid Date`);
}

/** A group is named by its number's plain decimal text, whereas JavaScript writes 0.0000001 as 1e-7. */
function decimalOf(value: number): string {
  requireSafe(value);
  return String(value).replace(
    /(\d)\.?(\d*)e-(\d+)/,
    (_all, first: string, rest: string, exponent: string) =>
      `0.${"0".repeat(Number(exponent) - 1)}${first}${rest}`,
  );
}
