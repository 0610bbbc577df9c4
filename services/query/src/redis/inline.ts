import { HttpRequestError, ProtocolError } from "./errors.ts";
import type { Word } from "./words.ts";

/** Matches an HTTP request line, or either of the two prefixes by which Redis itself detects HTTP. */
const HTTP = /^(?:[^ ]+ [^ ]+ HTTP\/\d(?:\.\d)?\r?$|POST |Host:)/i;

/** Plain characters, then optionally a quoted part that ends the word. `\s` would match 0xA0, a UTF-8 byte. */
const WORD = /([^ \t\r"']*)(?:"((?:\\.|[^"\\])*)"|'((?:\\'|\\(?!')|[^'\\])*)')?(?:[ \t\r]+|$)/sy;
const ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t", b: "\b", a: "\x07" };

/** Splits a latin1 line (one character per byte) into words, with redis-cli's quoting rules. */
export function splitInline(line: string): Word[] {
  if (HTTP.test(line)) throw new HttpRequestError();
  const words: Word[] = [];
  WORD.lastIndex = 0;
  while (WORD.lastIndex < line.length) {
    const match = WORD.exec(line);
    if (!match) throw new ProtocolError("unbalanced quotes in request");
    const [, plain = "", double, single] = match;
    const quoted = double === undefined ? single?.replaceAll("\\'", "'") : unescaped(double);
    if (plain !== "" || quoted !== undefined) words.push(plain + (quoted ?? ""));
  }
  return words;
}

function unescaped(text: string): string {
  return text.replace(/\\(x[\da-fA-F]{2}|.)/gs, (_, escape: string) =>
    escape.length > 1 ? String.fromCharCode(parseInt(escape.slice(1), 16)) : (ESCAPES[escape] ?? escape),
  );
}
