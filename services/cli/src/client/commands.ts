// The commands that query a running server.
import type { CountOptions, Freshness, Key, QuestionOptions } from "@sketchd/client";
import { REDIS_KEYS, SketchdError } from "@sketchd/core";
import type { Command } from "commander";
import { runAccept } from "./accept.ts";
import { callApi } from "./api.ts";
import { runDelete } from "./delete.ts";
import {
  addCellFlags,
  addClientFlags,
  type CellFlags,
  cellsOf,
  type ClientFlags,
  collect,
  print,
} from "./flags.ts";
import { containsReport, countReport, incompleteness } from "./reports.ts";
import { addRowFlags, printRows, type RowFlags } from "./row-output.ts";
import { statusReport } from "./status-report.ts";
import { printable } from "./text.ts";

interface QuestionFlags extends ClientFlags, CellFlags {
  readonly maxLag?: string;
  readonly maxPeerLag?: string;
  readonly partial?: boolean;
}

interface CountFlags extends QuestionFlags, RowFlags {
  readonly by?: string[];
  /** Numbers stay text, for the server to check. */
  readonly top?: string;
  readonly step?: string;
  readonly rolling?: string;
  readonly tz?: string;
}

export function addClientCommands(program: Command): void {
  const count = program.command("count").description("count the distinct keys of a running server's sketch");
  addQuestionFlags(count.argument("<sketch>"))
    .option("--by <field>", "a row for each value of this field; repeatable", collect)
    .option("--top <n>", "only the largest groups, of each step if there are steps")
    .option("--step <step>", "a row for each step, such as 1h, 1d, 1w or 1mo")
    .option("--rolling <duration>", "each row covers this much time, ending with its step")
    .option(
      "--tz <zone>",
      "the time zone of days, weeks and months, and of times with no offset (default: UTC)",
    );
  addClientFlags(addRowFlags(count)).action(runCount);

  const contains = program.command("contains").description("ask a running server whether keys were seen");
  contains.argument("<sketch>").argument("<key...>", "a composite key is a JSON array");
  addClientFlags(addQuestionFlags(contains)).action(runContains);

  const status = program
    .command("status")
    .description("show a running server's sources, sketches and shards");
  addClientFlags(status).action(async (flags: ClientFlags) => {
    print(flags, await callApi(flags, (sketchd) => sketchd.status()), statusReport);
  });

  const accept = program
    .command("accept")
    .description("forget a sketch's gaps, once its events have been sent again or written off")
    .argument("<sketch>", `or ${REDIS_KEYS}, for the keys of Redis clients`)
    .option("--yes", "do it; without this, the gaps are only shown");
  addClientFlags(accept, "write").action(runAccept);

  const remove = program
    .command("delete")
    .description("delete windows or groups of a sketch, in every region");
  addCellFlags(remove.argument("<sketch>")).option(
    "--yes",
    "do it; without this, what would go is only shown",
  );
  addClientFlags(remove, "write").action(runDelete);
}

function addQuestionFlags(command: Command): Command {
  return addCellFlags(command)
    .option("--max-lag <duration>", "fail rather than answer with staler data, from this region or a peer")
    .option("--max-peer-lag <duration>", 'a bound of their own for peers, or "any"')
    .option("--partial", "answer with what there is, though events of the range are missing");
}

function questionOf(flags: QuestionFlags): QuestionOptions {
  const { maxLag, maxPeerLag, partial } = flags;
  return { ...cellsOf(flags), maxLag, maxPeerLag, partial };
}

async function runCount(sketch: string, flags: CountFlags): Promise<void> {
  const { by, top, min, step, rolling, tz, format } = flags;
  const question = { ...questionOf(flags), by, top, min, step, rolling, tz } as CountOptions;
  if (format) {
    // The rows have no place for it, so standard error says if they are incomplete.
    const onFreshness = (freshness: Freshness): void =>
      incompleteness(freshness).forEach((line) => console.error(line));
    return callApi(flags, (sketchd) =>
      printRows(sketchd.rowBytes(sketch, { ...question, format, onFreshness })),
    );
  }
  const answer = await callApi(flags, (sketchd) => sketchd.count(sketch, question));
  print(flags, answer, () => countReport(answer, tz));
}

async function runContains(sketch: string, texts: string[], flags: QuestionFlags): Promise<void> {
  const answer = await callApi(flags, async (sketchd) => {
    const { sketches } = await sketchd.sketches();
    const isComposite = sketches.some(({ name, key }) => name === sketch && key.length > 1);
    return sketchd.contains(sketch, isComposite ? await parseComposites(texts) : texts, questionOf(flags));
  });
  print(flags, answer, () => containsReport(answer, texts));
}

async function parseComposites(texts: readonly string[]): Promise<Key[]> {
  const { parse, parseNumberAndBigInt } = await import("lossless-json");
  return texts.map((text) => {
    try {
      return parse(text, null, parseNumberAndBigInt) as Key;
    } catch (cause) {
      const problem = `this sketch's key is composite: write a JSON array such as '["a","b"]'`;
      throw new SketchdError("bad_request", `${problem}, not ${printable(text)}`, { cause });
    }
  });
}
