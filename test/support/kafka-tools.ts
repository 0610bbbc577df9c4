// Runs Kafka's own command-line tools, as an operator would.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { kafkaClasspath } from "./kafka/jars.ts";

const TOOLS = {
  configs: "kafka.admin.ConfigCommand",
  "consumer-groups": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
  "leader-election": "org.apache.kafka.tools.LeaderElectionCommand",
};

/** Runs `kafka-TOOL.sh` with these arguments, and resolves with what it prints. */
export async function kafkaTool(tool: keyof typeof TOOLS, brokers: string[], args: string): Promise<string> {
  const java = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", kafkaClasspath(), TOOLS[tool]];
  const all = [...java, "--bootstrap-server", brokers.join(), ...args.split(" ")];
  return (await promisify(execFile)("java", all)).stdout;
}
