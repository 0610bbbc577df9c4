// Builds and drives the peers in programs/. Each answers a line on its standard input with one line, and exits when
// that input closes. All know these commands:
//
//   prepare ID TOPIC EVENTS   connect, under the group and topic prefix ID, but read nothing yet
//   run                       read that many events, and answer once the results are committed
//   close                     release everything, ready for another `prepare`
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { tempDir, uniqueName } from "../../support/index.ts";
import { classpathOf } from "../../support/kafka/jars.ts";
import type { Context } from "./section.ts";
import { deleteTopics, pageIn, type Topic } from "./topics.ts";

/** The folder for built programs and results. Git ignores it. */
export const OUT = fileURLToPath(new URL("out", import.meta.url));
const SOURCES = fileURLToPath(new URL("programs", import.meta.url));
const LIFETIME_MS = 900_000;
/** Keeps JIT compiler threads alive, since the CPU time of one that has ended could not be subtracted. */
export const STEADY_COMPILERS = "-XX:-UseDynamicNumberOfCompilerThreads";

export function streamsClasspath(): string {
  return classpathOf("streams", new URL("programs/pom.xml", import.meta.url));
}

let classpath: string;

export function javaProgram(main: string, flags: readonly string[]): string[] {
  if (!classpath) {
    const [jars, classes] = [streamsClasspath(), tempDir()];
    const files = readdirSync(SOURCES).filter((file) => file.endsWith(".java"));
    execFileSync("javac", ["-cp", jars, "-d", classes, ...files], { cwd: SOURCES, stdio: ["ignore", 2, 2] });
    classpath = classes + delimiter + jars;
  }
  const logging = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error";
  return [
    "java",
    ...flags,
    STEADY_COMPILERS,
    logging,
    `-Djava.io.tmpdir=${tempDir()}`,
    "-cp",
    classpath,
    main,
  ];
}

/** The command of a Node peer. It is bundled, so that no TypeScript loader adds to its memory. */
export function nodeProgram(name: string, flags: readonly string[] = []): string[] {
  const { dependencies, devDependencies } = JSON.parse(
    readFileSync(new URL("../../../package.json", import.meta.url), "utf8"),
  );
  const outfile = join(OUT, `${name}.js`);
  buildSync({
    entryPoints: [join(SOURCES, `${name}.ts`)],
    external: Object.keys({ ...dependencies, ...devDependencies }),
    bundle: true,
    platform: "node",
    format: "esm",
    outfile,
  });
  return [process.execPath, ...flags, outfile];
}

export interface Program {
  readonly pid: number;
  /** The program's consumer group id, and the prefix of its topics. */
  readonly id: string;
  ask(...words: (string | number)[]): Promise<string>;
}

/** Starts a program, runs it through each of `warmUps`, and hands it over prepared for `topic`. */
export async function withWarmProgram<Value>(
  context: Context,
  [command, ...args]: readonly string[],
  { topic, warmUps }: { topic: Topic; warmUps: readonly Topic[] },
  body: (program: Program) => Promise<Value>,
): Promise<Value> {
  const id = uniqueName("peer");
  const child = spawn(command, [...args, context.brokers[0]], {
    stdio: ["pipe", "pipe", 2],
    timeout: LIFETIME_MS,
  });
  // A busy program would not notice that its input has closed.
  const kill = () => child.kill("SIGKILL");
  process.on("exit", kill);
  const exited = once(child, "exit").finally(() => process.off("exit", kill));
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  async function ask(...words: (string | number)[]): Promise<string> {
    child.stdin.write(`${words.join(" ")}\n`);
    const { done, value } = await lines.next();
    assert(!done, `${args.at(-1)} ended before it answered "${words[0]}"`);
    return value;
  }

  try {
    for (const [at, { name, events }] of warmUps.entries()) {
      await ask("prepare", `${id}-warm-${at}`, name, events);
      await ask("run");
      await ask("close");
    }
    await ask("prepare", id, topic.name, topic.events);
    await pageIn(context, topic.name);
    return await body({ pid: child.pid, id, ask });
  } finally {
    kill();
    await exited;
    await deleteTopics(context, id);
  }
}
