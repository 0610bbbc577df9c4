import { rmSync } from "node:fs";
import { startBroker } from "../kafka/broker.ts";
import { archiveKafkaClasses } from "../kafka/cluster.ts";
import { whyNoJvmKafka } from "../kafka/jars.ts";
import type { Missing } from "../needs.ts";
import { postgresPrograms } from "../postgres.ts";
import { precompile } from "../precompile.ts";
import { succeeds } from "../programs.ts";
import { freePort, tempDir } from "../scratch.ts";
import { BUNDLE } from "../sketchd.ts";

const VERSION_ARGUMENTS = {
  "redis-server": "--version",
  kcat: "-V",
  prlimit: "--version",
  openssl: "version",
  curl: "--version",
  chromium: "--version",
  prometheus: "--version",
  promtool: "--version",
  helm: "version",
  "kube-apiserver": "--version",
  "docker-compose": "version",
};

/**
 * Finds the missing programs, starts the shared broker and precompiles sketchd. Jest's workers get the results through
 * the environment. Returns the function that cleans up after the run.
 */
export async function prepareRun(): Promise<() => Promise<void>> {
  const missing: Missing = { java: whyNoJvmKafka() };
  for (const [program, argument] of Object.entries(VERSION_ARGUMENTS)) {
    if (!succeeds(program, argument)) missing[program] = `${program} is not installed`;
  }
  if (!postgresPrograms()) missing.postgres = "PostgreSQL's server is not installed";

  // Node would parse these certificates at every start of sketchd, and the tests reach only their own servers.
  delete process.env.NODE_EXTRA_CA_CERTS;
  const scratch = (process.env.SKETCHD_TEST_SCRATCH = tempDir());
  let broker: { stop(): Promise<unknown> } | undefined;
  async function startSharedBroker() {
    const port = await freePort();
    const started = await startBroker(port);
    if (typeof started === "string") missing.kafka = started;
    else [broker, process.env.SKETCHD_TEST_BROKERS] = [started, `127.0.0.1:${port}`];
  }
  await Promise.all([
    process.env.SKETCHD_TEST_BROKERS || startSharedBroker(),
    missing.java || archiveKafkaClasses(),
    precompile(BUNDLE).then(
      (script) => (process.env.SKETCHD_TEST_PRECOMPILED = script),
      // Unit tests must still run when the command is not built, or doesn't start.
      (error) => console.error(`\nCould not precompile ${BUNDLE}: ${error.message}`),
    ),
  ]);
  process.env.SKETCHD_TEST_MISSING = JSON.stringify(missing);

  return async () => {
    // In watch mode, the same process prepares the next run.
    delete process.env.SKETCHD_TEST_SCRATCH;
    delete process.env.SKETCHD_TEST_PRECOMPILED;
    if (broker) delete process.env.SKETCHD_TEST_BROKERS;
    await broker?.stop();
    rmSync(scratch, { recursive: true, force: true });
  };
}
