// Parses JSON without losing digits. As a double, the key 9007199254740993 would look up 9007199254740992.
import { messageOf } from "@sketchd/core";
import { parse } from "lossless-json";
import { badRequest } from "../errors.ts";

function holdsNumber(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return typeof value === "number";
  return Object.values(value).some(holdsNumber);
}

/** Numbers come back as `LosslessNumber`. `what` names the text in the error. */
export function parseJson(text: string, what: string): unknown {
  try {
    // Most lookups hold only strings, which the engine's parser reads many times faster.
    const value: unknown = JSON.parse(text);
    return holdsNumber(value) ? parse(text, null, { onDuplicateKey: ({ newValue }) => newValue }) : value;
  } catch (error) {
    throw badRequest(`${what} can't be read as JSON: ${messageOf(error)}`);
  }
}
