// Parses JSON without losing digits. As a double, the key 9007199254740993 would look up 9007199254740992.
import { messageOf } from "@sketchd/core";
import { LosslessNumber } from "lossless-json";
import { badRequest } from "../errors.ts";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

function holdsNumber(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return typeof value === "number";
  return (Array.isArray(value) ? value : Object.values(value)).some(holdsNumber);
}

/** Swaps each number of valid JSON for its index. The library's parser takes 32 bytes for each character of a string. */
function parseNumbers(text: string): unknown {
  const literals: string[] = [];
  const indexed = text.replace(STRING_OR_NUMBER, (token) =>
    token.startsWith('"') ? token : String(literals.push(token) - 1),
  );
  return JSON.parse(indexed, (_name, value: unknown) =>
    typeof value === "number" ? new LosslessNumber(literals[value]!) : value,
  );
}

/** Numbers come back as `LosslessNumber`. `what` names the text in the error. */
export function parseJson(text: string, what: string): unknown {
  try {
    const value: unknown = JSON.parse(text);
    return holdsNumber(value) ? parseNumbers(text) : value;
  } catch (error) {
    throw badRequest(`${what} can't be read as JSON: ${messageOf(error)}`);
  }
}
