import type { Path } from "@sketchd/core";

const HEADERS = "$headers.";
/** A name runs to the next dot that no backslash escapes. */
const NAME = String.raw`(?:[^.\\]|\\.)+`;
const DOTTED_NAMES = new RegExp(`^${NAME}(?:\\.${NAME})*$`, "s");

/** Parses `context.page.path`, `a\.b`, `$key`, `$value` or `$headers.NAME`. Anything else gives undefined. */
export function parsePath(text: string): Path | undefined {
  if (text === "$key") return { in: "key" };
  if (text === "$value") return { in: "value" };
  if (text.startsWith(HEADERS) && text !== HEADERS) return { in: "header", name: text.slice(HEADERS.length) };
  if (!DOTTED_NAMES.test(text)) return undefined;
  const names = text.match(new RegExp(NAME, "gs")) ?? [];
  return { in: "body", names: names.map((name) => name.replace(/\\(.)/gs, "$1")) };
}
