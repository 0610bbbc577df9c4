import { retry } from "@sketchd/async";
import { hasCode, SketchdError } from "@sketchd/core";
import type { PostAnswer } from "@sketchd/query";
import type { Command } from "commander";
import { callApi } from "../client/api.ts";
import { addClientFlags, type ClientFlags, print } from "../client/flags.ts";
import { printable, table } from "../client/text.ts";
import { FieldsFound } from "./fields.ts";
import { nameOf, readEvents } from "./input.ts";
import { type Post, postsOf } from "./posts.ts";
import { withProgress } from "./progress.ts";
import { BAD_KEYS, Summary } from "./summary.ts";

const RETRY_TIMEOUT_MS = 60_000;

export function addIngestCommand(program: Command): void {
  const command = program
    .command("ingest")
    .description("send files of events to a running server")
    .argument("<source>")
    .argument("<file...>", "NDJSON, a JSON array, CSV or TSV, gzipped or not; - is standard input");
  addClientFlags(command, "write").action(ingest);
}

async function ingest(name: string, paths: string[], flags: ClientFlags): Promise<void> {
  const { sources } = await callApi(flags, (sketchd) => sketchd.sources());
  const source = sources.find((each) => each.name === name);
  if (!source) {
    const known = sources.map((each) => each.name).join(", ") || "none";
    throw new SketchdError("not_found", printable(`there is no source "${name}"; configured: ${known}`));
  }

  const [summary, found] = [new Summary(), new FieldsFound(source.each)];
  try {
    await withProgress(paths, async (onRead) => {
      for (const path of paths) {
        for await (const post of postsOf(found.watch(readEvents(path, source.reads, onRead))))
          for await (const answer of sendInParts(flags, name, path, post)) summary.add(path, answer);
      }
    });
  } catch (error) {
    if (summary.accepted > 0)
      console.error(`${summary.describe().join("\n")} so far; sending them again changes no count`);
    throw error;
  }
  print(flags, summary, report);
  if (summary.rejected > 0) process.exitCode = 1;
  requireCounts(summary, found.arrayWith(source.reads));
}

/** Throws if nothing was counted because the files do not have the shape that the source expects. */
function requireCounts({ sketches }: Summary, array: ReturnType<FieldsFound["arrayWith"]>): void {
  const tallies = Object.values(sketches);
  const fail = (cause: string): SketchdError =>
    new SketchdError("bad_request", printable(`no event was counted; ${cause}`));
  if (tallies.some(({ added }) => added > 0)) return;
  if (array)
    throw fail(
      `if the events are the elements of "${array.path}", give the source "each: ${array.path}"${array.advice}`,
    );
  if (tallies.some(({ badKey }) => badKey > 0)) throw fail(BAD_KEYS);
}

/** Halves a post that is too large for the server's memory, or whose arrays multiply too much. A refusal changes nothing. */
async function* sendInParts(
  flags: ClientFlags,
  source: string,
  file: string,
  post: Post,
): AsyncGenerator<PostAnswer> {
  try {
    yield await send(flags, source, post);
  } catch (error) {
    const halves = hasCode(error, "too_large") ? post.halves() : undefined;
    if (!halves) throw refusalInFile(error, file, post);
    for (const half of halves) yield* sendInParts(flags, source, file, half);
  }
}

/** The server judges each post of a table by its own first rows, so it may stop at a line that this command has passed. */
function refusalInFile(error: unknown, file: string, post: Post): unknown {
  if (!hasCode(error, "bad_request")) return error;
  const inFile = (_: string, line: string): string =>
    `${printable(nameOf(file))}: line ${post.lineInFile(Number(line))}`;
  return new SketchdError(error.code, error.message.replace(/^line (\d+)/, inFile), { cause: error });
}

/** Retries while a shard moves or a server restarts. The errors' line numbers are converted to those of the file. */
async function send(flags: ClientFlags, source: string, post: Post): Promise<PostAnswer> {
  const { type, text } = post.body;
  const signal = AbortSignal.timeout(RETRY_TIMEOUT_MS);
  const answer = await retry(() => callApi(flags, (sketchd) => sketchd.postBody(source, text, { type })), {
    signal,
  });
  return { ...answer, errors: answer.errors.map((error) => post.inFile(error)) };
}

function report(summary: Summary): string {
  const sketches = Object.entries(summary.sketches);
  const head = ["sketch", ...Object.keys(sketches[0]?.[1] ?? {})];
  const rows = sketches.map(([name, counters]) => [name, ...Object.values(counters)]);
  const keyless = sketches
    .filter(([, { added, missingKey }]) => added === 0 && missingKey > 0)
    .map(([name]) =>
      printable(`! no event had the key of sketch "${name}"; compare its key with the files' fields`),
    );
  return [...summary.describe(), ...(rows.length > 0 ? [table(head, rows)] : []), ...keyless].join("\n");
}
