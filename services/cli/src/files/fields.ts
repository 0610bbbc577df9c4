import { type Field, SketchdError } from "@sketchd/core";
import { columnOf, type Lines, listNames } from "@sketchd/formats";

const SAMPLE_BYTES = 256 * 1024;
const DEPTH_MAX = 8;

/** The fields that files turn out to have, for telling someone who asked for others. */
export class FieldsFound {
  readonly #names = new Set<string>();

  get isAny(): boolean {
    return this.#names.size > 0;
  }

  /** Passes a file's lines on. A table must have a column for each of `required`. */
  async *watch(runs: AsyncIterable<Lines>, required: readonly Field[]): AsyncGenerator<Lines> {
    let sampled = 0;
    for await (const run of runs) {
      const { header, bytes } = run;
      if (header && sampled === 0) this.#requireColumns(header, required);
      else if (!header && sampled < SAMPLE_BYTES) this.#sample(bytes.toString("utf8", 0, SAMPLE_BYTES));
      sampled += bytes.length;
      yield run;
    }
  }

  lacking(fields: readonly Field[]): SketchdError {
    const wanted = listNames(
      fields.map(({ name }) => name),
      " and ",
    );
    return new SketchdError(
      "bad_request",
      `no row has a value for ${wanted}; the fields found are ${listNames([...this.#names])}`,
    );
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
    if (missing) throw this.lacking([missing]);
  }

  #sample(text: string): void {
    for (const line of text.split("\n")) {
      try {
        this.#note(JSON.parse(line.trim()), []);
      } catch {
        // The scanner reports such a line.
      }
    }
  }

  #note(value: unknown, path: readonly string[]): void {
    const isObject =
      typeof value === "object" && value !== null && !Array.isArray(value) && path.length < DEPTH_MAX;
    if (!isObject) this.#names.add(path.join("."));
    else for (const [name, member] of Object.entries(value)) this.#note(member, [...path, name]);
  }
}
