// The schemas of query strings and request bodies, and their conversion into questions.
import { LIMITS, parseDuration, type Sketch } from "@sketchd/core";
import { numberValue } from "@sketchd/fold";
import { z } from "zod";
import { badRequest, findNamed, quote } from "../errors.ts";
import { type Comparison, OPERATIONS } from "../questions/compare.ts";
import type { ContainsQuestion } from "../questions/contains.ts";
import type { CountQuestion } from "../questions/count.ts";
import { key, keyOf, number, parseKeys, scalar } from "../questions/keys.ts";
import type { Question, Tolerance } from "../questions/shard-results.ts";
import { parseTime } from "../questions/time/instants.ts";
import { longestMsOf, parseRolling, parseStep } from "../questions/time/steps.ts";
import { DAY_MS, parseZone } from "../questions/time/zones.ts";
import type { Where } from "../questions/where.ts";

const WHERE_PREFIX = "where.";
/** Stands for all `where.*` parameters, which OpenAPI can't describe. */
export const WHERE = "where.FIELD";
const SETS_MAX = 64;
const ROLLING_MS_MAX = 10_000 * DAY_MS;

/** A parameter that is given once, and read by `parse`. */
function single<Value>(
  expected: string,
  parse: (text: string) => Value | undefined,
): z.ZodType<Value, string> {
  return z.string(`give it once, as ${expected}`).transform((text, context) => {
    const value = parse(text);
    if (value === undefined) context.addIssue(`${quote(text)} is not ${expected}`);
    return value ?? z.NEVER;
  });
}

const repeatable = z.preprocess((value) => [value ?? []].flat(), z.array(z.string()));
const duration = single("a duration such as 2s or 7d", parseDuration);

// Times stay text until the whole question is read, so that all its relative times share one `now`.
const TIME =
  "ISO 8601 (without an offset, in `tz` or else UTC), epoch milliseconds, `now`, or relative such as `-24h`.";
const time = z.string("give it once, as a time");

const groupParameters = {
  [WHERE]: z.custom<Where>().optional(),
  where: repeatable
    .refine((pairs) => pairs.every((pair) => pair.indexOf("=") > 0), "write it as FIELD=VALUE")
    .optional()
    .describe(
      "`page=/a` selects the groups whose `page` is `/a`, as the parameter `where.page=/a` does. Repeat it to union values.",
    ),
  missing: repeatable.optional().describe("Selects the group where this field is null or missing."),
};

const lagParameters = {
  maxLag: duration
    .optional()
    .describe("Turns an answer into a 503 if its `asOf`, or a peer's, is older than this."),
  maxPeerLag: single('a duration such as 30s, or "any"', (text) =>
    text === "any" ? Infinity : parseDuration(text),
  )
    .optional()
    .describe("Takes the place of `maxLag` for peers. `any` lifts the bound."),
};

const PARTIAL = "Gives what there is, with `complete: false`, in place of a 409.";

const questionParameters = z.strictObject({
  from: time.optional().describe(`Inclusive, and widened to a whole window. ${TIME}`),
  to: time.optional().describe(`Exclusive, and widened to a whole window. ${TIME}`),
  ...groupParameters,
  ...lagParameters,
  partial: z
    .enum(["true", "false"], "give it once, as true or false")
    .transform((text) => text === "true")
    .optional()
    .describe(PARTIAL),
});

export const noParameters = z.strictObject({});

export const countParameters = questionParameters.extend({
  by: repeatable.optional().describe("Gives a row for each value of this field."),
  top: z.coerce
    .number(`give it once, as a whole number from 1 to ${LIMITS.rowsPerAnswer}`)
    .int()
    .min(1)
    .max(LIMITS.rowsPerAnswer)
    .optional()
    .describe("Keeps the largest groups, of each step if there are steps. Needs `by`."),
  min: z.coerce
    .number("give it once, as a whole number of at least 1")
    .int()
    .min(1)
    .optional()
    .describe("Keeps the rows whose count is at least this. Needs `by` or `step`."),
  step: single("a step such as 15m, 1h, 1d, 1w or 1mo", parseStep)
    .optional()
    .describe("Gives a row for each step: a duration, or `1d`, `1w` (from Monday) or `1mo` in `tz`."),
  rolling: single("a duration such as 7d or 1mo", parseRolling)
    .refine(
      (rolling) => longestMsOf(rolling) <= ROLLING_MS_MAX,
      `it may be ${ROLLING_MS_MAX / DAY_MS}d at most`,
    )
    .optional()
    .describe(
      "Makes each row the time of this length that ends with its step; `mo` is months in `tz`. Needs `step`.",
    ),
  tz: single("a time zone such as Europe/Berlin", parseZone)
    .optional()
    .describe(
      "The zone of days, weeks and months, and of a `from` or `to` with no offset. UTC unless given.",
    ),
});

export const containsParameters = questionParameters.extend({
  key: repeatable
    .refine((keys) => keys.length > 0, "give at least one")
    .describe("Repeat it for several keys. A composite key is a JSON array."),
});

const format = z.string("give it once, such as format=redis").describe("One of the sketch's `formats`.");
export const exportParameters = questionParameters.extend({ format });
export const mergeParameters = z.strictObject({
  format,
  ...groupParameters,
  at: time.optional().describe(`A time in the cell's window, for a sketch that has windows. ${TIME}`),
});

export const cellsParameters = z.strictObject({
  from: time.optional().describe(`The start of the first window. ${TIME}`),
  to: time.optional().describe(`The end of the last window. ${TIME}`),
  ...groupParameters,
});

const groupValue = z.union([...scalar.options, z.null()]);
const jsonTime = z.union([z.string(), number], "expected a time").optional().describe(TIME);

const cellSelector = z.strictObject({
  where: z
    .record(
      z.string(),
      z.union([groupValue, z.array(groupValue).min(1)], "expected a value, null or a list of them"),
    )
    .optional()
    .describe("A value, or a list of values, by `by` field. Null selects the group where it is missing."),
  from: jsonTime,
  to: jsonTime,
});

const tolerance = z.strictObject({
  ...lagParameters,
  partial: z.boolean("expected true or false").optional().describe(PARTIAL),
});

export const containsBody = z.strictObject({
  keys: z.array(key).describe(`At most ${LIMITS.keysPerRequest}. A composite key is an array.`),
  ...cellSelector.shape,
  ...tolerance.shape,
});

export const compareBody = z.strictObject({
  op: z
    .enum(OPERATIONS, `expected one of ${OPERATIONS.join(", ")}`)
    .describe("`subtract` is the first less the rest."),
  sets: z
    .array(z.strictObject({ sketch: z.string("expected a sketch's name"), ...cellSelector.shape }))
    .min(2, "give at least two")
    .max(SETS_MAX, `give at most ${SETS_MAX}`)
    .describe("All of one type and precision; of type `hll`, three at most."),
  ...tolerance.shape,
});

/** Collects the `where.*` parameters under one name, so that a schema can describe them. */
export function collectWhere(query: Record<string, string | string[]>): object {
  const entries = Object.entries(query);
  const where = entries
    .filter(([name]) => name.startsWith(WHERE_PREFIX))
    .map(([name, values]) => [name.slice(WHERE_PREFIX.length), [values].flat()] as const);
  const others = entries.filter(([name]) => !name.startsWith(WHERE_PREFIX));
  return { ...Object.fromEntries(others), ...(where.length > 0 && { [WHERE]: new Map(where) }) };
}

export function whereOf(parameters: { [WHERE]?: Where; where?: string[]; missing?: string[] }): Where {
  const where = new Map(parameters[WHERE]);
  const add = (field: string, value: string | null): unknown =>
    where.set(field, [...(where.get(field) ?? []), value]);
  for (const pair of parameters.where ?? []) {
    const equals = pair.indexOf("=");
    add(pair.slice(0, equals), pair.slice(equals + 1));
  }
  for (const field of parameters.missing ?? []) add(field, null);
  return where;
}

export function timeOf(
  name: string,
  text: string | undefined,
  now: number,
  zone?: string,
): number | undefined {
  if (text === undefined) return undefined;
  const time = parseTime(text, now, zone);
  if (time !== undefined) return time;
  const hint = / \d\d(:?\d\d)?$/.test(text) ? "; in a URL, write + as %2B" : "";
  throw badRequest(
    `${name}: ${quote(text)} is not ISO 8601, epoch milliseconds or relative such as -24h${hint}`,
  );
}

function toleranceOf({ maxLag, maxPeerLag, partial }: z.output<typeof tolerance>): Tolerance {
  return { maxLagMs: maxLag, maxPeerLagMs: maxPeerLag, partial };
}

export function questionOf(
  parameters: z.output<typeof questionParameters> & { tz?: string },
  now = Date.now(),
): Question {
  const { from, to, tz } = parameters;
  return {
    from: timeOf("from", from, now, tz),
    to: timeOf("to", to, now, tz),
    where: whereOf(parameters),
    ...toleranceOf(parameters),
  };
}

export function countQuestionOf(parameters: z.output<typeof countParameters>): CountQuestion {
  const { by, top, min, step, rolling, tz = "UTC" } = parameters;
  if (rolling !== undefined && !step) throw badRequest("rolling shapes the rows of step, so it needs step");
  if (rolling?.unit === "mo" && step?.unit === "ms")
    throw badRequest("rolling in months follows the calendar, so it needs a step in d, w or mo");
  const series = step && { step, zone: tz, rolling };
  return { ...questionOf(parameters), by: [...new Set(by)], top, min, series };
}

function groupText(value: z.output<typeof groupValue>): string | null {
  if (value === null) return null;
  // UTF-8 turns an unpaired surrogate into U+FFFD, as in an event's group.
  if (typeof value !== "object") return Buffer.from(String(value)).toString();
  const text = numberValue(value.value);
  if (text !== undefined) return text;
  throw badRequest(`the number ${quote(value.value)} can't be a group's value`);
}

export function lookupOfParameters(
  sketch: Sketch,
  parameters: z.output<typeof containsParameters>,
): ContainsQuestion {
  const keys = parseKeys(sketch, parameters.key);
  return { ...questionOf(parameters), keys };
}

function questionOfSelector({ where = {}, from, to }: z.output<typeof cellSelector>, now: number): Question {
  const values = Object.entries(where).map(([field, each]) => [field, [each].flat().map(groupText)] as const);
  return questionOf({ from: from?.toString(), to: to?.toString(), [WHERE]: new Map(values) }, now);
}

export function lookupOfBody(body: z.output<typeof containsBody>): ContainsQuestion {
  return { ...questionOfSelector(body, Date.now()), ...toleranceOf(body), keys: body.keys.map(keyOf) };
}

export function comparisonOf(
  sketches: readonly Sketch[],
  { op, sets, ...tolerated }: z.output<typeof compareBody>,
): Comparison {
  const now = Date.now();
  return {
    op,
    sets: sets.map((set) => ({
      sketch: findNamed("sketch", sketches, set.sketch),
      ...questionOfSelector(set, now),
      ...toleranceOf(tolerated),
    })),
  };
}
