import { succeeds } from "../programs.ts";
import { startKafka } from "./cluster.ts";
import { whyNoJvmKafka } from "./jars.ts";

/** The broker of this test run. Call it inside `describeWith(["kafka"], ...)`. */
export function sharedKafka(): { brokers: string[] } {
  const brokers = process.env.SKETCHD_TEST_BROKERS;
  if (!brokers) throw new Error('This run has no broker: put the test in describeWith(["kafka"], ...)');
  return { brokers: brokers.split(",") };
}

/** One broker on 127.0.0.1: in Docker where an engine answers, else on the local JVM. Or why there can be none. */
export async function startBroker(port: number): Promise<{ stop(): Promise<unknown> } | string> {
  if (succeeds("docker", "info")) return (await import("./docker.ts")).startKafkaInDocker(port);
  const reason = whyNoJvmKafka();
  return reason ? `no Docker engine answers, and ${reason}` : startKafka({ ports: [port] });
}
