import { rmSync } from "node:fs";
import { startBroker } from "../kafka/broker.ts";
import { whyNoJvmKafka } from "../kafka/jars.ts";
import type { Missing } from "../needs.ts";
import { postgresPrograms } from "../postgres.ts";
import { succeeds } from "../programs.ts";
import { freePort, tempDir } from "../scratch.ts";

const VERSION_ARGUMENTS = {
  "redis-server": "--version",
  kcat: "-V",
  prlimit: "--version",
  openssl: "version",
  chromium: "--version",
  promtool: "--version",
  helm: "version",
  "kube-apiserver": "--version",
  "docker-compose": "version",
};

/** Sees which programs can be had, starts the shared broker, and tells jest's workers through the environment. */
export async function prepareRun(): Promise<() => Promise<void>> {
  const missing: Missing = { java: whyNoJvmKafka() };
  for (const [program, argument] of Object.entries(VERSION_ARGUMENTS)) {
    if (!succeeds(program, argument)) missing[program] = `${program} is not installed`;
  }
  if (!postgresPrograms()) missing.postgres = "PostgreSQL's server is not installed";

  const scratch = (process.env.SKETCHD_TEST_SCRATCH = tempDir());
  let broker: { stop(): Promise<unknown> } | undefined;
  if (!process.env.SKETCHD_TEST_BROKERS) {
    const port = await freePort();
    const started = await startBroker(port);
    if (typeof started === "string") missing.kafka = started;
    else [broker, process.env.SKETCHD_TEST_BROKERS] = [started, `127.0.0.1:${port}`];
  }
  process.env.SKETCHD_TEST_MISSING = JSON.stringify(missing);

  return async () => {
    // In watch mode this process prepares the next run too.
    delete process.env.SKETCHD_TEST_SCRATCH;
    if (broker) delete process.env.SKETCHD_TEST_BROKERS;
    await broker?.stop();
    rmSync(scratch, { recursive: true, force: true });
  };
}
