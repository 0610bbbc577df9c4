import { LIMITS } from "@sketchd/core";

/** Turns a record's value, less any framing, into JSON. Throws if it can't. */
export type Decoder = (bytes: Buffer) => string;

/** Why a value can't be decoded, in words that quote none of it. */
export class Undecodable extends Error {}

export function checkDepth(depth: number): void {
  if (depth >= LIMITS.eventDepth) throw new Undecodable("it nests too deeply");
}

/** For JSON that is still growing: field names and defaults can make a few bytes into very many. */
export function checkSize(json: string): void {
  if (json.length > LIMITS.eventBytes) throw new Undecodable("as JSON it is too large for an event");
}
