// The keys of a lookup, as HTTP and Redis clients write them.
import type { Sketch } from "@sketchd/core";
import { numberKey } from "@sketchd/fold";
import { LosslessNumber } from "lossless-json";
import { z } from "zod";
import { badRequest, quote } from "../errors.ts";
import { parseJson } from "./json.ts";

/** A composite key is a list of its parts. */
export type Key = string | string[];

export const number = z.instanceof(LosslessNumber).meta({ type: "number" });
export const scalar = z.union([z.string(), number, z.boolean()], "expected a string, a number or a boolean");
export const key = z.union(
  [...scalar.options, z.array(scalar)],
  "expected a string, a number, a boolean or a list of them",
);

function keyText(value: z.output<typeof scalar>): string {
  if (typeof value !== "object") return String(value);
  const text = numberKey(value.value);
  if (text !== undefined) return text;
  throw badRequest(`the number ${quote(value.value)} can't be a key: it must be whole, or given as a string`);
}

export function keyOf(value: z.output<typeof key>): Key {
  return Array.isArray(value) ? value.map(keyText) : keyText(value);
}

function parseComposite(text: string): Key {
  const parts = z.array(scalar).safeParse(parseJson(text, `the composite key ${quote(text)}`));
  if (parts.success) return keyOf(parts.data);
  throw badRequest(`the composite key ${quote(text)} is not a JSON array of strings, numbers and booleans`);
}

/** Reads keys that were given as text, in which a composite key is a JSON array. */
export function parseKeys(sketch: Sketch, texts: string[]): Key[] {
  return sketch.key.length > 1 ? texts.map(parseComposite) : texts;
}
