import { readFileSync } from "node:fs";
import { messageOf, SketchdError } from "@sketchd/core";
import { TOKEN, TOKEN_RULE } from "../config/schema.ts";
import { type Contents, SecretFiles, textOf } from "./secret-files.ts";

/** Every request is compared with every token. */
const TOKENS_MAX = 100;
/** A shorter start of a token could be guessed. */
const SAFE_CHARS_MIN = 16;

/** A file with one token on each line. */
export class TokenFile {
  readonly files: SecretFiles;
  /** The last good contents. */
  tokens: readonly string[] = [];

  /** A file that `isOptional` may be missing, and then has no tokens until it appears. */
  constructor(setting: string, path: string, isOptional: boolean) {
    const contents = read(path);
    const isLeftOut = isOptional && typeof contents !== "string" && contents.code === "ENOENT";
    try {
      if (!isLeftOut) this.#take(textOf(contents));
    } catch (error) {
      throw new SketchdError("bad_config", `the file of ${setting} ${messageOf(error)}`);
    }
    this.files = new SecretFiles(setting, [path], [contents], ([text]) => this.#take(text!));
  }

  #take(text: string): void {
    const lines = text.split("\n").map((line) => line.trim());
    const bad = lines.findIndex((line) => line !== "" && !TOKEN.test(line));
    if (bad >= 0) throw new Error(`has a bad line ${bad + 1}: a token ${TOKEN_RULE}`);
    const tokens = lines.filter((line) => line !== "");
    if (tokens.length === 0) throw new Error("has no token");
    if (tokens.length > TOKENS_MAX) throw new Error(`has more than ${TOKENS_MAX} tokens`);
    // A line break can't be required, since Secrets seldom end with one.
    const last = lines.at(-1)!;
    const mayBeCutFrom = (token: string): boolean =>
      token.length > last.length && (last.length < SAFE_CHARS_MIN || token.startsWith(last));
    if (last !== "" && !this.tokens.includes(last) && this.tokens.some(mayBeCutFrom))
      throw new Error(
        "seems half written, since its last token is short; if it is whole, end it with a line break",
      );
    this.tokens = tokens;
  }
}

function read(path: string): Contents {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    return { code: (error as NodeJS.ErrnoException).code };
  }
}
