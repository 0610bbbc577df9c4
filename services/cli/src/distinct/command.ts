import { pipeline } from "node:stream/promises";
import type { Command } from "commander";
import { nameOf, readInput } from "../files/input.ts";
import { withProgress } from "../files/progress.ts";
import { LineReader } from "./lines.ts";
import { NumberSet } from "./number-set.ts";

export function addDistinctCommand(program: Command): void {
  program
    .command("distinct")
    .description("print natural numbers of up to 32 bits in ascending order, without repeats")
    .argument("<file...>", "one number a line, gzipped or not; - is standard input")
    .action(distinct);
}

async function distinct(paths: string[]): Promise<void> {
  const numbers = new NumberSet();
  await withProgress(paths, async (onRead) => {
    for (const path of paths) {
      const reader = new LineReader(nameOf(path), numbers);
      for await (const chunk of readInput(path, onRead)) reader.read(chunk);
      reader.finish();
    }
  });
  await pipeline(numbers.lines(), process.stdout);
}
