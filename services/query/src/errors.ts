import { SketchdError } from "@sketchd/core";

const QUOTED_CHARS_MAX = 80;

export function badRequest(problem: string): SketchdError {
  return new SketchdError("bad_request", problem);
}

/** Quotes and shortens a user's text for a one-line message. */
export function quote(text: string): string {
  return JSON.stringify(text.length > QUOTED_CHARS_MAX ? `${text.slice(0, QUOTED_CHARS_MAX)}…` : text);
}

export function findNamed<Named extends { name: string }>(
  kind: "sketch" | "source",
  all: readonly Named[],
  name: string,
): Named {
  const found = all.find((each) => each.name === name);
  if (found) return found;
  const known = all.map((each) => each.name).join(", ") || "none";
  throw new SketchdError("not_found", `there is no ${kind} ${quote(name)}; configured: ${known}`);
}
