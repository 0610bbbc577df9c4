// Writes a count's rows as CSV (RFC 4180) or NDJSON.
import { SketchdError, splitGroup } from "@sketchd/core";
import type { RowStep } from "./count-plan.ts";
import type { RowPage } from "./count-rows.ts";
import type { CountQuestion } from "./count.ts";
import type { Row } from "./rows.ts";
import { formatTime } from "./time/instants.ts";

export type RowFormat = "csv" | "ndjson";

type Shape = Pick<CountQuestion, "by" | "series">;

/** A line is its group's text, then its step's `before`, its counts, and its step's `after`. */
interface Layout {
  readonly header: string;
  group(encoded: string): string;
  step(step: RowStep | undefined): { before: string; after: string };
  counts(row: Row): string;
  /** An unfinished line, which no parser of the format accepts. */
  failure(reason: string): string;
}

const CHUNK_CHARS = 32 * 1024;
const OWN_COLUMNS = ["start", "count", "lower", "upper", "partial"];
/**
 * Text that a spreadsheet would run as a formula, even in quotes. Apostrophes before it count too, so that the added one
 * can always be told from the text's own.
 */
const FORMULA = /^[' ]*[-=+@\t\r\n]/;
const NEGATIVE_NUMBER = /^-\d+(\.\d+)?$/;

/** Text is always quoted, which tells an empty string from null. */
function cellOf(value: string): string {
  const guard = FORMULA.test(value) && !NEGATIVE_NUMBER.test(value) ? "'" : "";
  return `"${guard}${value.includes('"') ? value.replaceAll('"', '""') : value}"`;
}

function cellOfJson(json: string): string {
  if (json === "null") return "";
  return cellOf(json.includes("\\") ? (JSON.parse(json) as string) : json.slice(1, -1));
}

/** Databases compare the names of columns without regard to case. */
function columnsOf(by: readonly string[]): string[] {
  const taken = new Set(OWN_COLUMNS);
  return by.map((field) => {
    let name = field;
    while (taken.has(name.toLowerCase())) name = `group.${name}`;
    taken.add(name.toLowerCase());
    return /^[\w.]+$/.test(name) ? name : cellOf(name);
  });
}

const LAYOUTS: Record<RowFormat, (shape: Shape) => Layout> = {
  csv: ({ by, series }) => ({
    header: `${[...columnsOf(by), ...(series ? OWN_COLUMNS : OWN_COLUMNS.slice(1, -1))].join(",")}\n`,
    group: (encoded) => splitGroup(encoded).reduce((text, json) => `${text}${cellOfJson(json)},`, ""),
    step: (step) =>
      step
        ? { before: `${formatTime(step.start)},`, after: `,${step.partial}\n` }
        : { before: "", after: "\n" },
    counts: ({ count, lower, upper }) => `${count},${lower},${upper}`,
    // A reader that takes the open quote for a cell still finds too few cells.
    failure: (reason) => `"sketchd: these rows are not whole: ${reason.replaceAll('"', "'")}`,
  }),
  ndjson: ({ by }) => {
    const names = by.map((field) => JSON.stringify(field));
    const members = (encoded: string): string =>
      splitGroup(encoded)
        .map((json, index) => `${names[index]}:${json}`)
        .join(",");
    return {
      header: "",
      group: (encoded) => (by.length > 0 ? `{"group":{${members(encoded)}},` : "{"),
      step: (step) => ({
        before: step ? `"start":"${formatTime(step.start)}",` : "",
        after: step?.partial ? ',"partial":true}\n' : "}\n",
      }),
      counts: ({ count, lower, upper }) => `"count":${count},"lower":${lower},"upper":${upper}`,
      failure: (reason) => `{"error":${JSON.stringify(`sketchd: these rows are not whole: ${reason}`)}`,
    };
  },
};

/**
 * Yields whole lines, and at least one chunk, which may be empty. If `pages` fails after that chunk, the text ends with
 * an unfinished line that has the reason, so that even a saved copy doesn't look whole. The error is then thrown.
 */
export async function* rowText(
  format: RowFormat,
  shape: Shape,
  pages: AsyncIterable<Pick<RowPage, "rows" | "steps">>,
): AsyncGenerator<string, void> {
  const layout = LAYOUTS[format](shape);
  const stepTexts: ReturnType<Layout["step"]>[] = [];
  let [text, hasBegun] = [layout.header, false];
  let [lastGroup, groupText] = ["", ""];
  try {
    for await (const { rows, steps } of pages) {
      for (const row of rows) {
        if (row.group !== lastGroup) groupText = layout.group((lastGroup = row.group));
        const { before, after } = (stepTexts[row.span] ??= layout.step(steps[row.span]));
        text += groupText + before + layout.counts(row) + after;
        if (text.length < CHUNK_CHARS) continue;
        hasBegun = true;
        yield text;
        text = "";
      }
    }
  } catch (error) {
    if (hasBegun)
      yield text + layout.failure(error instanceof SketchdError ? error.message : "sketchd failed");
    throw error;
  }
  if (text || !hasBegun) yield text;
}
