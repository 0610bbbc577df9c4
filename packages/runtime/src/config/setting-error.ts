import type { z } from "zod";

/** Where a setting is, such as ["sketches", "visitors", "window"]. */
export type Place = readonly PropertyKey[];

/** A wrong setting. The loader adds the file and the line. */
export class SettingError extends Error {
  readonly place: Place;

  constructor(place: Place, message: string) {
    super(message);
    this.place = place;
  }
}

const KINDS: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  array: "a list",
  object: "a mapping",
  record: "a mapping",
};

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return "is required";
  switch (issue.code) {
    case "invalid_type":
      return `must be ${KINDS[issue.expected] ?? issue.expected}`;
    case "invalid_value":
      return `must be ${issue.values.join(" or ")}`;
    case "too_small":
      return issue.origin === "number" ? `must be at least ${issue.minimum}` : "must not be empty";
    case "too_big":
      return `must be ${issue.inclusive ? "at most" : "below"} ${issue.maximum}`;
    case "invalid_key":
      return issue.issues[0]?.message;
    case "unrecognized_keys":
      return `is not a setting; here there are ${Object.keys((issue.inst as z.ZodObject).shape).join(", ")}`;
    default:
      return undefined;
  }
}

/** Parses the setting at `place`, or throws its first fault. */
export function parseSetting<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  place: Place,
): z.output<Schema> {
  const result = schema.safeParse(value, { error: explain });
  if (result.success) return result.data;
  const { issues } = result.error;
  // A misspelt name also makes the right one missing. The misspelling is the more useful of the two.
  const unknown = issues.find((issue) => issue.code === "unrecognized_keys");
  if (unknown) {
    // In `{ password:SECRET }`, which lacks a space, the name has the value in it.
    const name = unknown.keys[0]!.replace(/[:=].+/s, ":…");
    throw new SettingError([...place, ...unknown.path, name], unknown.message);
  }
  throw new SettingError([...place, ...issues[0]!.path], issues[0]!.message);
}
