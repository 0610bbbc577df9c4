import { type Field, SketchdError } from "@sketchd/core";
import { columnOf, type Lines, listNames } from "@sketchd/formats";

const SAMPLE_BYTES = 256 * 1024;
const DEPTH_MAX = 8;

/** Collects the fields that files have, so that an error about a missing field can list them. */
export class FieldsFound {
  readonly #names = new Set<string>();

  get isEmpty(): boolean {
    return this.#names.size === 0;
  }

  /** Passes a file's lines through, and samples their fields. A CSV or TSV file must have each `required` column. */
  async *watch(chunks: AsyncIterable<Lines>, required: readonly Field[]): AsyncGenerator<Lines> {
    let sampled = 0;
    for await (const chunk of chunks) {
      const { header, bytes } = chunk;
      if (header && sampled === 0) this.#requireColumns(header, required);
      else if (!header && sampled < SAMPLE_BYTES) this.#sample(bytes.toString("utf8", 0, SAMPLE_BYTES));
      sampled += bytes.length;
      yield chunk;
    }
  }

  missingError(fields: readonly Field[]): SketchdError {
    const names = fields.map(({ name }) => name);
    const [wanted, found] = [listNames(names, " and "), listNames([...this.#names])];
    return new SketchdError("bad_request", `no row has a value for ${wanted}; the fields found are ${found}`);
  }

  /** Whether the field was seen near the start of any file. */
  has({ paths }: Field): boolean {
    const names = [...this.#names];
    return paths.some(
      (path) =>
        path.in !== "body" || names.some((name) => name.toLowerCase() === path.names.join(".").toLowerCase()),
    );
  }

  #requireColumns(names: readonly string[], required: readonly Field[]): void {
    for (const name of names) this.#names.add(name);
    const lacks = ({ paths }: Field): boolean =>
      !paths.some((path) => path.in === "body" && columnOf({ names }, path.names) >= 0);
    const missing = required.find(lacks);
    if (missing) throw this.missingError([missing]);
  }

  #sample(text: string): void {
    for (const line of text.split("\n")) {
      try {
        this.#collect(JSON.parse(line.trim()), []);
      } catch {
        // Invalid JSON is reported when the line is folded.
      }
    }
  }

  #collect(value: unknown, path: readonly string[]): void {
    const isObject =
      typeof value === "object" && value !== null && !Array.isArray(value) && path.length < DEPTH_MAX;
    if (!isObject) this.#names.add(path.join("."));
    else for (const [name, member] of Object.entries(value)) this.#collect(member, [...path, name]);
  }
}
