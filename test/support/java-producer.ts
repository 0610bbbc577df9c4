import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { kafkaClasspath } from "./kafka/jars.ts";

/** Sends lines through Kafka's own producer, which frames snappy, lz4 and zstd differently from librdkafka. */
export async function produceWithJava(brokers: string[], topic: string, codec: string, lines: string[]) {
  const jvm = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", kafkaClasspath()];
  const args = ["--bootstrap-server", brokers.join(), "--topic", topic, "--compression-codec", codec];
  // Large batches, so that each spans several of its codec's blocks.
  const batching = ["--batch-size", "500000", "--timeout", "5000"];
  const run = promisify(execFile)("java", [
    ...jvm,
    "org.apache.kafka.tools.ConsoleProducer",
    ...args,
    ...batching,
  ]);
  run.child.stdin!.end(lines.join("\n") + "\n");
  await run;
}
