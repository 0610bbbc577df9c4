import { LIMITS, type Path, type SketchDefinition, type SourceDefinition } from "@sketchd/core";

export type Chunks = AsyncIterable<Buffer> | Iterable<Buffer>;

/** Whole lines of NDJSON, which every file is converted to. Line numbers continue from one batch to the next. */
export interface Lines {
  readonly bytes: Buffer;
  /** Why the input at a line (counted from 1) is not an event. That line holds a placeholder that gets rejected. */
  readonly reasons?: ReadonlyMap<number, string>;
  /** The names of a table's columns. */
  readonly header?: readonly string[];
}

/** A path into an event's JSON. */
export type Member = readonly string[];

export const NEWLINE = 0x0a;
export const TOO_LARGE = `the event is larger than ${LIMITS.eventBytes / 2 ** 20} MiB`;

/** Collects the lines that one chunk of a file is converted to. */
export class LineWriter {
  /** How many lines have been written in all. */
  count = 0;
  #parts: (string | Buffer)[] = [];
  #reasons = new Map<number, string>();

  write(line: string | Buffer): void {
    this.#parts.push(line, "\n");
    this.count++;
  }

  /** Writes blank lines until there are `count` lines. */
  skipTo(count: number): void {
    if (count <= this.count) return;
    this.#parts.push("\n".repeat(count - this.count));
    this.count = count;
  }

  reject(reason: string): void {
    this.write("!");
    this.#reasons.set(this.count, reason);
  }

  take(): Lines {
    const [parts, reasons] = [this.#parts, this.#reasons];
    [this.#parts, this.#reasons] = [[], new Map<number, string>()];
    const isText = parts.every((part) => typeof part === "string");
    const bytes = isText
      ? Buffer.from(parts.join(""))
      : Buffer.concat(parts.map((part) => (typeof part === "string" ? Buffer.from(part) : part)));
    return { bytes, reasons };
  }
}

/** Returns the distinct JSON paths that a source and its sketches read. */
export function membersOf(source: SourceDefinition, sketches: readonly SketchDefinition[]): Member[] {
  const fields = sketches.flatMap(({ key, by, where }) => [
    ...key,
    ...by,
    ...where.map(({ field }) => field),
  ]);
  const paths: Path[] = [...fields, ...(source.time ? [source.time] : [])].flatMap((field) => field.paths);
  const members = paths.flatMap((path) => (path.in === "body" ? [path.names] : []));
  return [...new Map(members.map((names) => [JSON.stringify(names), names])).values()];
}
