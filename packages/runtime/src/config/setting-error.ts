import type { z } from "zod";

/** The path of a setting in the file, such as ["sketches", "visitors", "window"]. */
export type SettingPath = readonly PropertyKey[];

/** An invalid setting. The loader adds the file name and the line number to the message. */
export class SettingError extends Error {
  readonly path: SettingPath;

  constructor(path: SettingPath, message: string) {
    super(message);
    this.path = path;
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

/** Parses the value of the setting at the path `at`, or throws its first error. */
export function parseSetting<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  at: SettingPath,
): z.output<Schema> {
  const result = schema.safeParse(value, { error: explain });
  if (result.success) return result.data;
  const { issues } = result.error;
  // A misspelt name is reported as unknown, and the right one as missing. The former is the more useful.
  const unknown = issues.find((issue) => issue.code === "unrecognized_keys");
  if (unknown) {
    // In `{ password:SECRET }`, which lacks a space, the secret is part of the name, so it is redacted.
    const name = unknown.keys[0]!.replace(/[:=].+/s, ":…");
    throw new SettingError([...at, ...unknown.path, name], unknown.message);
  }
  throw new SettingError([...at, ...issues[0]!.path], issues[0]!.message);
}
