#!/usr/bin/env node
// Loads only the subcommand that is asked for. Most of a short command's time would go to loading the others, and in a
// server their modules would stay in the heap and slow every garbage collection.
import { Command } from "commander";
import { VERSION } from "./version.ts";

type AddCommands = (program: Command) => void;

/** In the order of the help. build.js bundles some of these modules apart. */
const MODULES: readonly [names: readonly string[], load: () => Promise<AddCommands>][] = [
  [
    ["serve", "worker", "merger", "query", "replicator", "dedupe", "demo", "check", "drop"],
    async () => (await import("./server/commands.ts")).addServerCommands,
  ],
  [
    ["count", "contains", "status", "accept", "delete"],
    async () => (await import("./client/commands.ts")).addClientCommands,
  ],
  [["backup"], async () => (await import("./backup/backup.ts")).addBackupCommand],
  [["restore"], async () => (await import("./backup/restore/command.ts")).addRestoreCommand],
  [["ingest"], async () => (await import("./files/ingest.ts")).addIngestCommand],
  [["scan"], async () => (await import("./files/scan.ts")).addScanCommand],
  [["distinct"], async () => (await import("./distinct/command.ts")).addDistinctCommand],
];

const [, , name = ""] = process.argv;
// These roles allocate few objects, so a small young generation is enough.
if (name === "worker") (await import("./server/heap.ts")).limitYoungGeneration(2 * 2 ** 20);
if (name === "merger") (await import("./server/heap.ts")).limitYoungGeneration(8 * 2 ** 20);
if (["scan", "worker", "merger", "dedupe"].includes(name)) (await import("./compiler.ts")).optimizeLess();

const program = new Command("sketchd")
  .description("How many distinct, and seen before, for event streams")
  .version(VERSION);
if (name !== "--version" && name !== "-V") {
  const named = MODULES.filter(([names]) => names.includes(name));
  // The help, and the suggestion for a misspelt name, need every command.
  for (const [, load] of named.length > 0 ? named : MODULES) (await load())(program);
}

// A reader such as `head` may close the pipe early.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));

try {
  await program.parseAsync();
} catch (error) {
  // Each bundle has its own class SketchdError, so `instanceof` would not know it.
  console.error(
    error instanceof Error && error.name === "SketchdError" ? `sketchd: ${error.message}` : error,
  );
  process.exit(1);
}
