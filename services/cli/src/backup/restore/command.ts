import { setMaxListeners } from "node:events";
import { SketchdError } from "@sketchd/core";
import { createLogger, loadConfig } from "@sketchd/runtime";
import type { Command } from "commander";
import { DEFAULT_DATA_DIR, FLAGS, type ServerFlags } from "../../server/flags.ts";
import { withLifetime } from "../../server/lifetime.ts";

export function addRestoreCommand(program: Command): void {
  program
    .command("restore")
    .description("fill an installation that holds nothing yet from a backup")
    .argument("<file>", "the backup, or - for standard input")
    .addOption(FLAGS.config)
    .addOption(FLAGS.dataDir)
    .addOption(FLAGS.memory)
    .action(run);
}

async function run(
  path: string,
  { config: file, dataDir = DEFAULT_DATA_DIR, memory }: ServerFlags,
): Promise<void> {
  if (file === undefined)
    throw new SketchdError("bad_config", "restore needs --config, which describes the installation to fill");
  const { restore } = await import("./restore.ts");
  const [config, log] = [await loadConfig(file), createLogger("restore", "warn")];
  await withLifetime(log, (lifetime) => {
    // Every shard's table listens to it.
    setMaxListeners(0, lifetime.signal);
    // A server that is asked to stop exits with 0, but a script must not take this restore for finished.
    const interrupted = new SketchdError("unavailable", "the restore was interrupted; run it again");
    lifetime.signal.addEventListener("abort", () => lifetime.fail(interrupted));
    return restore({ path, config, dataDir, memoryBytes: memory, log }, lifetime);
  });
}
