#!/usr/bin/env node
import { SketchdError } from "@sketchd/core";
import { Command } from "commander";
import { addClientCommands } from "./client/commands.ts";
import { addDistinctCommand } from "./distinct/command.ts";
import { addIngestCommand } from "./files/ingest.ts";
import { addScanCommand } from "./files/scan.ts";
import { addServerCommands } from "./server/commands.ts";
import { VERSION } from "./version.ts";

const program = new Command("sketchd")
  .description("How many distinct, and seen before, for event streams")
  .version(VERSION);
addServerCommands(program);
addClientCommands(program);
addIngestCommand(program);
addScanCommand(program);
addDistinctCommand(program);

// A reader such as `head` may leave early.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));

try {
  await program.parseAsync();
} catch (error) {
  console.error(error instanceof SketchdError ? `sketchd: ${error.message}` : error);
  process.exit(1);
}
