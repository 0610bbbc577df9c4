// Reduces a .proto file to what decoding needs. Confluent's parser accepts more than protobufjs does, mostly in options,
// services and reserved ranges, none of which changes how a message is read. Line numbers are kept, for errors.

const TOKEN = /\s+|\/\/.*|\/\*[^]*?(?:\*\/|$)|"(?:[^"\\]|\\[^])*"?|'(?:[^'\\]|\\[^])*'?|[\w.-]+|[^]/g;
const IGNORED = /^(?:\s|\/[/*])/;
/** The statements that are dropped, with their blocks. An enum's value may be called `extensions`. */
const NEEDLESS =
  /^(?:;$|option (?!map_entry |features\b)|(?:reserved|extensions) (?!=)|service \S+ \{$|extend \.?google\.protobuf\.\w+Options )/;
const OPENERS = ["[", "{", "("];
const CLOSERS = ["]", "}", ")"];

interface Token {
  /** Emptied to drop the token. */
  text: string;
  readonly linesBefore: number;
}

export function simplify(source: string): string {
  const tokens = tokenize(source);
  const words = new Set(tokens.map(({ text }) => text));
  let packageStatement = "";
  for (let start = 0, end; start < tokens.length; start = end) {
    end = statementEnd(tokens, start);
    const statement = tokens.slice(start, end);
    const text = statement.map((token) => token.text).join(" ");
    if (NEEDLESS.test(text)) {
      if (text.endsWith("{")) end = closerOf(tokens, end - 1) + 1;
      drop(tokens.slice(start, end));
    } else if (!/^(?:option|import) /.test(text)) {
      dropFieldOptions(statement);
      legalizeTypeNames(statement);
      // protobufjs wants the package before any definition.
      if (/^package \S+ ;$/.test(text)) {
        packageStatement += `package ${statement[1]!.text};`;
        drop(statement);
      }
      // protobufjs puts an optional `id` in a oneof called `_id`, even if another field has that name.
      const [, optional] = /^optional \S+ (\w+) = .*;$/s.exec(text) ?? [];
      if (optional && words.has(`_${optional}`)) {
        statement[0]!.text = `oneof optional_${optional}_${start} {`;
        statement.at(-1)!.text = "; }";
      }
      // Confluent lets two symbols share a number without this option.
      if (/^(?:export |local )?enum \S+ \{$/.test(text))
        statement.at(-1)!.text += " option allow_alias = true;";
    }
  }
  return packageStatement + tokens.map(({ text, linesBefore }) => "\n".repeat(linesBefore) + text).join(" ");
}

function tokenize(source: string): Token[] {
  const tokens: Token[] = [];
  let linesBefore = 0;
  for (const [text] of source.matchAll(TOKEN)) {
    if (IGNORED.test(text)) {
      linesBefore += text.split("\n").length - 1;
    } else {
      tokens.push({ text: text.replace(/^(-?0)X/, "$1x"), linesBefore });
      linesBefore = 0;
    }
  }
  return tokens;
}

/** A statement ends after a semicolon, or after a brace that opens or closes a block. */
function statementEnd(tokens: readonly Token[], start: number): number {
  const isOption = tokens[start]!.text === "option";
  for (let at = start; at < tokens.length; at++) {
    const { text } = tokens[at]!;
    if (text === "[" || (text === "{" && isOption)) at = closerOf(tokens, at);
    else if (text === ";" || text === "{" || text === "}") return at + 1;
  }
  return tokens.length;
}

function closerOf(tokens: readonly Token[], opener: number): number {
  for (let at = opener, depth = 0; at < tokens.length; at++) {
    const { text } = tokens[at]!;
    if (OPENERS.includes(text)) depth++;
    else if (CLOSERS.includes(text) && --depth === 0) return at;
  }
  throw new Error(`a '${tokens[opener]!.text}' is never closed`);
}

/** Keeps only an edition's `features`, which decide a field's presence and encoding. */
function dropFieldOptions(statement: readonly Token[]): void {
  const opener = statement.findIndex(({ text }) => text === "[");
  if (opener < 0) return;
  const closer = closerOf(statement, opener);
  const kept: string[] = [];
  for (let start = opener + 1, at = start; at <= closer; at++) {
    const { text } = statement[at]!;
    if (OPENERS.includes(text)) at = closerOf(statement, at);
    if (text !== "," && at !== closer) continue;
    const option = statement.slice(start, at).map((token) => token.text);
    if (/^features\b/.test(option[0] ?? "")) kept.push(option.join(" "));
    start = at + 1;
  }
  drop(statement.slice(opener, closer + 1));
  if (kept.length > 0) statement[opener]!.text = `[${kept.join()}]`;
}

/** Confluent's converters make packages from topic names, such as `my-db.2024`. A field's own name stays as it is. */
function legalizeTypeNames(statement: readonly Token[]): void {
  const equals = statement.findIndex(({ text }) => text === "=");
  for (const token of statement.slice(0, equals < 0 ? undefined : Math.max(equals - 1, 0)))
    token.text = token.text.replaceAll("-", "_").replace(/(^|\.)(?=\d)/g, "$1_");
}

function drop(tokens: readonly Token[]): void {
  for (const token of tokens) token.text = "";
}
