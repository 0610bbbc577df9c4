import type { Cells } from "@sketchd/client";
import { listAt } from "@sketchd/core";
import { type Command, InvalidArgumentError, Option } from "commander";
import { DEFAULT_URL, type Server } from "./api.ts";
import { printable } from "./text.ts";

export type Pair = readonly [field: string, value: string];

export interface ClientFlags extends Server {
  readonly json?: boolean;
}

/** The flags that choose windows and groups. */
export interface CellFlags {
  readonly from?: string;
  readonly to?: string;
  readonly where?: Pair[];
  readonly missing?: string[];
}

export function addCellFlags(command: Command): Command {
  return command
    .option("--from <time>", "inclusive: ISO 8601, epoch milliseconds, or relative such as -24h", once)
    .option("--to <time>", "exclusive", once)
    .option("--where <field=value>", "only groups with this value; repeatable", collectPair)
    .option("--missing <field>", "only groups that lack this field; repeatable", collect);
}

export function cellsOf({ from, to, where = [], missing = [] }: CellFlags): Cells {
  const values = new Map<string, (string | null)[]>();
  for (const [field, value] of where) listAt(values, field).push(value);
  for (const field of missing) listAt(values, field).push(null);
  return { from, to, where: Object.fromEntries(values) };
}

/** `right` is what the command needs of its token. */
export function addClientFlags(command: Command, right: "read" | "write" = "read"): Command {
  const token = right === "read" ? "its read or write token" : "its write token";
  return command
    .addOption(new Option("--url <url>", "the server").env("SKETCHD_URL").default(DEFAULT_URL))
    .addOption(new Option("--token <token>", token).env("SKETCHD_TOKEN"))
    .option("--json", "print the server's answer as JSON");
}

function once(value: string, earlier?: string): string {
  if (earlier === undefined) return value;
  throw new InvalidArgumentError("Give it only once.");
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function collectPair(text: string, earlier: Pair[] = []): Pair[] {
  const equals = text.indexOf("=");
  if (equals < 1) throw new InvalidArgumentError("Write it as FIELD=VALUE.");
  return [...earlier, [text.slice(0, equals), text.slice(equals + 1)]];
}

export function print<Answer>(
  { json }: Pick<ClientFlags, "json">,
  answer: Answer,
  report: (answer: Answer) => string,
): void {
  // The escapes that `printable` writes are valid in JSON too.
  process.stdout.write(`${json ? printable(JSON.stringify(answer)) : report(answer)}\n`);
}
