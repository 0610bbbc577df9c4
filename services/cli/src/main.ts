#!/usr/bin/env node
import { SketchdError } from "@sketchd/core";
import { Command } from "commander";
import { letYoungGenerationGrow } from "./server/heap.ts";
import { VERSION } from "./version.ts";

const [, , name] = process.argv;
// A worker allocates few objects, so a small young generation is enough.
if (name === "worker") letYoungGenerationGrow(false);

const program = new Command("sketchd")
  .description("How many distinct, and seen before, for event streams")
  .version(VERSION);
(await import("./server/commands.ts")).addServerCommands(program);
// A server skips the other commands, whose modules would stay in its heap and slow every garbage collection.
const isServer = program.commands.some((command) => command.name() === name);
if (!isServer) (await import("./tools.ts")).addToolCommands(program);

// A reader such as `head` may close the pipe early.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));

try {
  await program.parseAsync();
} catch (error) {
  console.error(error instanceof SketchdError ? `sketchd: ${error.message}` : error);
  process.exit(1);
}
