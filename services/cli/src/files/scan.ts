import { type Field, formatDuration, listAt, type Sketch, SketchdError } from "@sketchd/core";
import { count, countRows, EventIngester, readCountQuestion, rowText, windowFor } from "@sketchd/query";
import { type Config, parseConfig } from "@sketchd/runtime";
import type { Command } from "commander";
import { collect, collectPair, type Pair, print } from "../client/flags.ts";
import { countReport } from "../client/reports.ts";
import { addRowFlags, printRows, type RowFlags, withFormatFlag } from "../client/row-output.ts";
import { formatNumber } from "../client/text.ts";
import { FieldsFound } from "./fields.ts";
import { readEvents } from "./input.ts";
import { withProgress } from "./progress.ts";
import { BAD_KEYS, Summary } from "./summary.ts";
import { type Pipeline, withTemporaryPipeline } from "./temporary-pipeline.ts";

const NAME = "scan";
/** The settings whose flags have other names. */
const FLAGS: Record<string, string> = { timeFormat: "--time-format", timeZone: "--tz" };

interface ScanFlags extends RowFlags {
  readonly key: string[];
  readonly by?: string[];
  readonly where?: Pair[];
  readonly each?: string;
  readonly time?: string;
  readonly timeFormat?: string;
  readonly step?: string;
  readonly tz?: string;
  readonly top?: string;
  readonly json?: boolean;
}

export function addScanCommand(program: Command): void {
  const command = program
    .command("scan")
    .description("count the distinct keys in files, with no server and no configuration")
    .argument("<file...>", "NDJSON, a JSON array, CSV or TSV, gzipped or not; - is standard input")
    .requiredOption("--key <field>", "what to count; repeat it for a composite", collect)
    .option("--by <field>", "a row for each value of this field; repeatable", collect)
    .option("--top <n>", "only the largest groups, of each step if there are steps")
    .option("--where <field=value>", "only events with this value; repeatable", collectPair)
    .option("--each <field>", "in JSON, the array whose elements are the events")
    .option("--time <field>", "the field with each event's time")
    .option("--time-format <format>", "days, seconds, millis, micros, nanos, dmy or mdy")
    .option("--step <step>", "a row for each step, such as 1h, 1d, 1w or 1mo")
    .option("--tz <zone>", "the time zone of steps, and of times with no offset (default: UTC)");
  addRowFlags(command)
    .option("--json", "print the answer as JSON")
    .action((paths: string[], flags: ScanFlags) =>
      scan(paths, flags).catch((error: unknown) => {
        throw error instanceof SketchdError ? new SketchdError(error.code, inFlags(error.message)) : error;
      }),
    );
}

async function scan(paths: string[], flags: ScanFlags): Promise<void> {
  const { by, top, min, step, tz, time, format } = flags;
  if (step && !time)
    throw new SketchdError("bad_request", "--step needs --time, to name the field with each event's time");
  if (flags.timeFormat && !time)
    throw new SketchdError("bad_request", "--time-format needs --time, to name the field that it describes");
  if (top && !by) throw new SketchdError("bad_request", "--top ranks groups, so it needs --by");
  if (min && !by && !step)
    throw new SketchdError("bad_request", "--min filters rows, so it needs --by or --step");
  const question = readCountQuestion({ by, top, min, step, tz });
  const config = configOf(flags, question.series && windowFor(question.series));

  const [summary, found] = [new Summary(), new FieldsFound(flags.each)];
  const answer = await withTemporaryPipeline(config, async (pipeline, signal) => {
    const sketch = pipeline.sketches[0]!;
    const ingester = new EventIngester(pipeline, sketch.source, { isAlone: true });
    await withProgress(paths, async (onRead) => {
      for (const path of paths) {
        const events = found.watch(readEvents(path, ingester.members, onRead), fieldsOf(sketch));
        const posted = await ingester.post(events);
        const errors = posted.errors.map((error) => ({ ...error, reason: inFlags(error.reason) }));
        summary.add(path, { ...posted, errors });
      }
    });
    requireFields(sketch, summary, found);
    await requireGroupFields(pipeline, sketch, found);
    if (!format) return count(pipeline, sketch, question);
    await printRows(rowText(format, question, countRows(pipeline, sketch, question, signal)));
    return undefined;
  });

  if (answer) print(flags, answer, () => countReport(answer, tz).replace(/\nas of .*$/, ""));
  const skipped = Object.entries(summary.sketches[NAME] ?? {}).filter(
    ([outcome, events]) => outcome !== "added" && events > 0,
  );
  console.error(
    summary.describe().join("\n") +
      skipped.map(([outcome, events]) => `; ${formatNumber(events)} ${outcome}`).join(""),
  );
  if (summary.rejected > 0) process.exitCode = 1;
}

/** Rewrites the settings and parameters that a message names as this command's flags. Quoted names stay as they are. */
function inFlags(message: string): string {
  return withFormatFlag(message)
    .replaceAll(
      /the flags:\d+: (?:sources|sketches)\.scan\.(\w+)/g,
      (_, name: string) => FLAGS[name] ?? `--${name}`,
    )
    .replaceAll(/"[^"]*"|\btime(?:Format|Zone)\b/g, (word) => FLAGS[word] ?? word)
    .replace("which each names", "which --each names")
    .replace(
      "narrow from and to, or lengthen step",
      "remove any rows with a placeholder for a time, or lengthen --step",
    );
}

function configOf(flags: ScanFlags, windowMs: number | undefined): Config {
  const { key, by, where = [], each, time, timeFormat, tz } = flags;
  const values = new Map<string, string[]>();
  for (const [field, value] of where) listAt(values, field).push(value);
  const window = windowMs && formatDuration(windowMs);
  const sketch = {
    source: NAME,
    type: "hll",
    key,
    by: by && [...new Set(by)],
    where: Object.fromEntries(values),
    window,
  };
  return parseConfig(
    JSON.stringify({
      sources: { [NAME]: { each, time, timeFormat, timeZone: time && tz } },
      sketches: { [NAME]: sketch },
    }),
    "the flags",
  );
}

function fieldsOf({ key, by, where, source }: Sketch): Field[] {
  return [...key, ...by, ...where.map(({ field }) => field), ...(source.time ? [source.time] : [])];
}

/** Throws if nothing was counted because a field is misspelt, rather than answer with a misleading zero. */
function requireFields(sketch: Sketch, { sketches }: Summary, found: FieldsFound): void {
  const { added = 0, missingKey = 0, badKey = 0 } = sketches[NAME] ?? {};
  if (added > 0) return;
  if (badKey > 0) throw new SketchdError("bad_request", `no event was counted; ${BAD_KEYS}`);
  if (missingKey > 0) throw found.missingError(sketch.key);
  const unseen = fieldsOf(sketch).find((field) => !found.has(field));
  if (unseen && !found.isEmpty) throw found.missingError([unseen]);
}

/** Throws if a `--by` field is in no event, since it is then likely to be misspelt. */
async function requireGroupFields(pipeline: Pipeline, sketch: Sketch, found: FieldsFound): Promise<void> {
  for (const field of sketch.by.filter((each) => !found.has(each))) {
    const { rows = [] } = await count(pipeline, sketch, { where: new Map(), by: [field.name], top: 2 });
    if (rows.length === 1 && rows[0]!.group?.[field.name] === null) throw found.missingError([field]);
  }
}
