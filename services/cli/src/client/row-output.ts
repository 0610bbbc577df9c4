// The flags and the output that `count` and `scan` share for rows.
import { once } from "node:events";
import { type Command, Option } from "commander";
import { printable } from "./text.ts";

export interface RowFlags {
  /** It stays text, for count to check. */
  readonly min?: string;
  readonly format?: "csv" | "ndjson";
}

export function addRowFlags(command: Command): Command {
  const format = new Option("--format <format>", "print only the rows, however many");
  return command
    .option("--min <n>", "only the rows whose count is at least this")
    .addOption(format.choices(["csv", "ndjson"]).conflicts("json"));
}

/** Rewrites an error's advice to stream as this command's flag. */
export function withFormatFlag(message: string): string {
  return message.replace("with Accept: text/csv", "with --format csv");
}

/** Writes to standard output as fast as it is read. Only a terminal gets control characters as escapes. */
export async function printRows(chunks: AsyncIterable<Uint8Array | string>): Promise<void> {
  const decoder = new TextDecoder();
  const forTerminal = (chunk: Uint8Array | string): string => {
    const text = typeof chunk === "string" ? chunk : decoder.decode(chunk, { stream: true });
    return text.replace(/[^\n]+/g, printable);
  };
  const { stdout } = process;
  try {
    for await (const chunk of chunks)
      if (!stdout.write(stdout.isTTY ? forTerminal(chunk) : chunk)) await once(stdout, "drain");
  } finally {
    // After a failure the command exits at once, and the last line, which says that the rows are not whole, would be lost.
    await new Promise((resolve) => stdout.write("", resolve));
  }
}
