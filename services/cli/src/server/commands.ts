import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { SketchdError } from "@sketchd/core";
import { type Config, createLogger, loadConfig, parseConfig } from "@sketchd/runtime";
import { type Command, InvalidArgumentError } from "commander";
import { loadServerConfig } from "./config.ts";
import { drop } from "./drop.ts";
import { DEFAULT_DATA_DIR, FLAGS, type ServerFlags } from "./flags.ts";
import { withLifetime } from "./lifetime.ts";
import { type Role, runRoles } from "./roles.ts";

const ROLES: Record<Role, string> = {
  worker: "fold the sources' topics into deltas",
  merger: "own shards: union deltas, checkpoint and answer for them",
  query: "answer questions and take posted events over HTTP, and serve Redis clients",
  replicator: "copy the peers' sketches into this region",
  dedupe: "forward each event's first occurrence to an output topic",
};
const ALL_ROLES = Object.keys(ROLES) as Role[];
const SAMPLE_MAX = 1000;

export function addServerCommands(program: Command): void {
  const add = (name: string, description: string, flags = Object.values(FLAGS)): Command =>
    flags.reduce((command, flag) => command.addOption(flag), program.command(name).description(description));

  add("serve", "run every role in one process: standalone, or on Kafka if configured").action(serve);
  for (const role of ALL_ROLES) {
    const own = Object.values(FLAGS).filter((flag) => flag !== FLAGS.redisPort || role === "query");
    add(role, ROLES[role], own).action((flags: ServerFlags) => runRole(role, flags));
  }
  const demoFlags = [FLAGS.host, FLAGS.port, FLAGS.redisPort, FLAGS.memory, FLAGS.logLevel];
  add("demo", "serve with generated traffic, and no Kafka", demoFlags).action(demo);
  add("check", "compare a configuration with what is stored, and try it on events", [
    FLAGS.config,
    FLAGS.dataDir,
  ])
    .option("--sample <n>", "show what each sketch would take from this many recent events", parseSample)
    .option("--plan", "print the commands that make the Kafka topics and ACLs that it needs")
    .action(checkConfig);
  add("drop", "delete the data of a sketch that is no longer configured", [FLAGS.config, FLAGS.dataDir])
    .argument("<sketch>")
    .option("--yes", "confirm: it can't be undone")
    .action(dropSketch);
}

async function configOf({ config }: ServerFlags): Promise<Config> {
  return config === undefined ? parseConfig("", "no file") : loadServerConfig(config);
}

function refuse(problem: string): never {
  throw new SketchdError("bad_config", problem);
}

async function serve(flags: ServerFlags): Promise<void> {
  const [config, log] = [await configOf(flags), createLogger("serve", flags.logLevel)];
  if (config.sketches.length + config.dedupes.length === 0)
    log.warn({}, "no sketch is configured; name a file of them with --config");
  await withLifetime(log, (lifetime) => runRoles({ roles: ALL_ROLES, config, flags, log }, lifetime));
}

async function runRole(role: Role, flags: ServerFlags): Promise<void> {
  const [config, log] = [await configOf(flags), createLogger(role, flags.logLevel)];
  if (!config.kafka)
    refuse(`a separate ${role} needs --config with a kafka section; without one, run "sketchd serve"`);
  if (role === "replicator" && config.peers.size === 0)
    refuse("a replicator has nothing to do: the configuration has no peers");
  if (role === "dedupe" && config.dedupes.length === 0)
    refuse("dedupe has nothing to do: the configuration has no dedupe section");
  await withLifetime(log, (lifetime) => runRoles({ roles: [role], config, flags, log }, lifetime));
}

async function demo(flags: ServerFlags): Promise<void> {
  const { DEMO_CONFIG, runDemo } = await import("../demo/index.ts");
  const [config, log] = [parseConfig(DEMO_CONFIG, "demo"), createLogger("demo", flags.logLevel)];
  await withLifetime(log, async (lifetime) => {
    const dataDir = await mkdtemp(join(tmpdir(), "sketchd-demo-"));
    lifetime.defer(() => rm(dataDir, { recursive: true }));
    const options = { roles: ALL_ROLES, config, flags: { ...flags, dataDir }, log, alongside: runDemo };
    await runRoles(options, lifetime);
  });
}

function parseSample(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= SAMPLE_MAX) return Number(text);
  throw new InvalidArgumentError(`It must be a number from 1 to ${SAMPLE_MAX}.`);
}

async function checkConfig(flags: ServerFlags & { sample?: number; plan?: true }): Promise<void> {
  const { config: file, dataDir = DEFAULT_DATA_DIR, sample, plan } = flags;
  if (file === undefined) refuse("check needs --config, the file to check");
  const { check } = await import("../check/check.ts");
  const [config, log] = [await loadServerConfig(file), createLogger("check", "warn")];
  await check({ file, config, dataDir, sample, plan, log });
}

async function dropSketch(name: string, flags: ServerFlags & { yes?: true }): Promise<void> {
  const { config: file, dataDir = DEFAULT_DATA_DIR, yes } = flags;
  if (file === undefined)
    refuse("drop needs --config, to find the data and to see that the sketch is not in use");
  const [config, log] = [await loadConfig(file), createLogger("drop", "warn")];
  if (config.sketches.some((sketch) => sketch.name === name))
    refuse(`sketch "${name}" is still configured; remove it from the file first`);
  if (!yes)
    throw new SketchdError("bad_request", `this deletes the data of "${name}" for good; add --yes to do so`);
  await withLifetime(log, (lifetime) => drop({ name, config, dataDir, log }, lifetime));
}
