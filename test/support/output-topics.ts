// Reads an output's topic with kcat, which shares no code with sketchd, and leaves out aborted records.
import { execFile } from "node:child_process";
import { promisify } from "node:util";

export interface OutputMessage {
  partition: number;
  key: string;
  /** Null in a tombstone. */
  value: Record<string, any> | null;
}

export async function readOutputTopic(brokers: readonly string[], topic: string): Promise<OutputMessage[]> {
  const settings = [
    "isolation.level=read_committed",
    "fetch.wait.max.ms=20",
    "allow.auto.create.topics=false",
  ];
  const args = ["-C", "-e", "-q", "-b", brokers.join(), "-t", topic, "-f", "%p\t%k\t%s\n"];
  const { stdout } = await promisify(execFile)(
    "kcat",
    [...args, ...settings.flatMap((each) => ["-X", each])],
    {
      maxBuffer: Infinity,
      timeout: 90_000,
    },
  );
  return stdout
    .split("\n")
    .slice(0, -1)
    .map((line) => line.split("\t"))
    .map(([partition, key, value]) => ({
      partition: Number(partition),
      key,
      value: JSON.parse(value || "null"),
    }));
}

/** The values that compaction would leave. */
export function latestOf(messages: readonly OutputMessage[]): Record<string, any>[] {
  return [...new Map(messages.map(({ key, value }) => [key, value])).values()].filter(
    (value) => value !== null,
  );
}
