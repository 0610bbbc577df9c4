import { succeeds } from "../programs.ts";
import { startKafka } from "./cluster.ts";
import { whyNoJvmKafka } from "./jars.ts";

/** The broker that all suites share. Call this inside `describeWith(["kafka"], ...)`. */
export function sharedKafka(): { brokers: string[] } {
  const brokers = process.env.SKETCHD_TEST_BROKERS;
  if (!brokers) throw new Error('This run has no broker: put the test in describeWith(["kafka"], ...)');
  return { brokers: brokers.split(",") };
}

/**
 * Starts one broker on 127.0.0.1, in Docker if an engine answers, or else on the local JVM. If neither is possible,
 * returns the reason.
 */
export async function startBroker(port: number): Promise<{ stop(): Promise<unknown> } | string> {
  if (succeeds("docker", "info")) return (await import("./docker.ts")).startKafkaInDocker(port);
  const reason = whyNoJvmKafka();
  return reason ? `no Docker engine answers, and ${reason}` : startKafka({ ports: [port] });
}
