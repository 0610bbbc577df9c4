import { aborted } from "@sketchd/async";
import { type Client, SketchdError as ClientError } from "@sketchd/client";
import { type BackupRecords, messageOf, SketchdError, writeBackup } from "@sketchd/core";
import { createLogger, loadConfig } from "@sketchd/runtime";
import { type Command, Option } from "commander";
import { callApi, DEFAULT_URL, type Server } from "../client/api.ts";
import { collect } from "../client/flags.ts";
import { FLAGS } from "../server/flags.ts";
import { type Lifetime, withLifetime } from "../server/lifetime.ts";
import { openOutput } from "./output.ts";
import { saveBackup } from "./save.ts";

interface BackupFlags extends Server {
  readonly config?: string;
  readonly dataDir?: string[];
}

export function addBackupCommand(program: Command): void {
  program
    .command("backup")
    .description("save all that an installation holds, while it runs or from its data directories")
    .argument("<file>", "where to write it; - is standard output")
    .addOption(new Option("--url <url>", "the server").env("SKETCHD_URL").default(DEFAULT_URL))
    .addOption(new Option("--token <token>", "its write token").env("SKETCHD_TOKEN"))
    .option(
      "--data-dir <dir>",
      "read this directory of a stopped process, and no server; repeatable",
      collect,
    )
    .addOption(FLAGS.config)
    .action(runBackup);
}

async function runBackup(file: string, flags: BackupFlags, command: Command): Promise<void> {
  // A container sets the variables for its server, so only the command line chooses between the two ways.
  const isGiven = (name: keyof BackupFlags): boolean => command.getOptionValueSource(name) === "cli";
  if (flags.dataDir && isGiven("url"))
    refuse("give --url for a running installation or --data-dir for a stopped one, not both");
  if (flags.dataDir && flags.config === undefined)
    refuse("--data-dir needs --config, the file that its process ran with");
  if (!flags.dataDir && isGiven("config"))
    refuse("--config needs --data-dir; a running installation needs only --url");

  await withLifetime(createLogger("backup", "error"), async (lifetime) => {
    const interruption = aborted(lifetime.signal).then(() => {
      throw new SketchdError("unavailable", "the backup was interrupted");
    });
    await Promise.race([interruption, backUp(file, flags, lifetime)]);
  });
}

async function backUp(file: string, flags: BackupFlags, lifetime: Lifetime): Promise<void> {
  const output = await openOutput(file, lifetime);
  const lines: string[] = [];
  const save = async (bytes: AsyncIterable<Uint8Array>): Promise<void> => {
    lines.unshift(await saveBackup(bytes, output));
  };
  if (flags.dataDir) {
    const { backUpStopped } = await import("./stopped.ts");
    const stopped = {
      config: await loadConfig(flags.config!),
      dataDirs: flags.dataDir,
      log: createLogger("backup", "warn"),
      note: (line: string) => void lines.push(line),
    };
    await backUpStopped(stopped, lifetime, (records: BackupRecords) => save(writeBackup(records)));
  } else await callApi(flags, (sketchd) => save(download(sketchd, lifetime.signal)));
  await output.commit();
  console.error(lines.join("\n"));
}

async function* download(sketchd: Client, signal: AbortSignal): AsyncGenerator<Uint8Array> {
  try {
    yield* sketchd.backup({ signal });
  } catch (error) {
    if (messageOf(error).includes("there is no GET /v1/backup"))
      refuse(
        "the server's release has no backups; stop it, and back its directories up with --data-dir and --config",
      );
    if (!(error instanceof ClientError && error.code === "cut_off")) throw error;
    const { cause } = error;
    const problem = `the connection broke before the backup was whole (${messageOf(cause)})`;
    throw new SketchdError("unavailable", `${problem}; the server's log may have the cause`, { cause });
  }
}

function refuse(problem: string): never {
  throw new SketchdError("bad_request", problem);
}
