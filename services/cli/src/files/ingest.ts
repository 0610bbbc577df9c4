import { retry } from "@sketchd/async";
import { hasCode, SketchdError } from "@sketchd/core";
import { type Lines, NDJSON_TYPE } from "@sketchd/formats";
import type { PostAnswer, SourcesAnswer } from "@sketchd/query";
import type { Command } from "commander";
import { callApi } from "../client/api.ts";
import { addClientFlags, type ClientFlags, print } from "../client/flags.ts";
import { printable, table } from "../client/text.ts";
import { readEvents } from "./input.ts";
import { withProgress } from "./progress.ts";
import { Summary } from "./summary.ts";

const NEWLINE = 0x0a;
/** Even with the largest possible event added, this stays under the server's limit for a request body. */
const POST_BYTES = 8 * 1024 * 1024;
/** The server's response lists at most this many errors. */
const REASONS_PER_POST = 100;
const RETRY_TIMEOUT_MS = 60_000;

interface Post {
  readonly text: Buffer;
  readonly linesBefore: number;
  readonly reasons: ReadonlyMap<number, string>;
}

export function addIngestCommand(program: Command): void {
  const command = program
    .command("ingest")
    .description("send files of events to a running server")
    .argument("<source>")
    .argument("<file...>", "NDJSON, a JSON array, CSV or TSV, gzipped or not; - is standard input");
  addClientFlags(command).action(ingest);
}

async function ingest(name: string, paths: string[], flags: ClientFlags): Promise<void> {
  const { sources } = await callApi<SourcesAnswer>(flags, "/v1/sources");
  const source = sources.find((each) => each.name === name);
  if (!source) {
    const known = sources.map((each) => each.name).join(", ") || "none";
    throw new SketchdError("not_found", printable(`there is no source "${name}"; configured: ${known}`));
  }

  const summary = new Summary();
  try {
    await withProgress(paths, async (onRead) => {
      for (const path of paths) {
        for await (const post of postsOf(readEvents(path, source.reads, onRead)))
          for await (const answer of sendInParts(flags, name, post)) summary.add(path, answer);
      }
    });
  } catch (error) {
    if (summary.accepted > 0)
      console.error(`${summary.describe().join("\n")} so far; sending them again changes no count`);
    throw error;
  }
  print(flags, summary, report);
  if (summary.rejected > 0) process.exitCode = 1;
}

async function* postsOf(chunks: AsyncIterable<Lines>): AsyncGenerator<Post> {
  let [parts, bytes, reasons] = [[] as Buffer[], 0, new Map<number, string>()];
  let linesBefore = 0;
  for await (const chunk of chunks) {
    parts.push(chunk.bytes);
    for (const [line, reason] of chunk.reasons ?? [])
      if (reasons.size < REASONS_PER_POST) reasons.set(line, reason);
    if ((bytes += chunk.bytes.length) < POST_BYTES) continue;
    const text = Buffer.concat(parts);
    yield { text, linesBefore, reasons };
    linesBefore += countLines(text);
    [parts, bytes, reasons] = [[], 0, new Map<number, string>()];
  }
  if (bytes > 0) yield { text: Buffer.concat(parts), linesBefore, reasons };
}

function countLines(text: Buffer): number {
  let lines = 0;
  for (let at = 0; (at = text.indexOf(NEWLINE, at) + 1) > 0;) lines++;
  return lines;
}

/** Halves a post that is too large for the server's memory, or whose arrays multiply too much. A refusal changes nothing. */
async function* sendInParts(flags: ClientFlags, source: string, post: Post): AsyncGenerator<PostAnswer> {
  try {
    yield await send(flags, source, post);
  } catch (error) {
    const { text, linesBefore } = post;
    const cut = text.lastIndexOf(NEWLINE, (text.length >> 1) - 1) + 1 || text.indexOf(NEWLINE) + 1;
    if (!hasCode(error, "too_large") || cut === 0 || cut === text.length) throw error;
    const [first, second] = [text.subarray(0, cut), text.subarray(cut)];
    yield* sendInParts(flags, source, { ...post, text: first });
    yield* sendInParts(flags, source, {
      ...post,
      text: second,
      linesBefore: linesBefore + countLines(first),
    });
  }
}

/** Retries while a shard moves or a server restarts. The errors' line numbers are converted to those of the file. */
async function send(
  flags: ClientFlags,
  source: string,
  { text, linesBefore, reasons }: Post,
): Promise<PostAnswer> {
  const path = `/v1/sources/${encodeURIComponent(source)}/events`;
  const post = (): Promise<PostAnswer> =>
    callApi<PostAnswer>(flags, path, { body: { type: NDJSON_TYPE, text } });
  const answer = await retry(post, { signal: AbortSignal.timeout(RETRY_TIMEOUT_MS) });
  const errors = answer.errors.map(({ line, reason }) => ({
    line: linesBefore + line,
    reason: reasons.get(linesBefore + line) ?? reason,
  }));
  return { ...answer, errors };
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
