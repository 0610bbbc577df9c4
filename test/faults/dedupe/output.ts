// Reads an output topic with kcat, which shares no code with sketchd. kafkajs would deliver aborted records.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Content } from "./records.ts";

const FORMAT = ["%p", "%T", "%K", "%k", "%S", "%s", "%h"].join("\t");

export interface Forwarded extends Content {
  readonly partition: number;
}

export const serialOf = ({ headers }: Content) => Number(headers[0]?.[1]);

/** Yields each partition's committed records, from offset `from` up to the current end. */
export async function* readOutput(
  brokers: readonly string[],
  topic: string,
  from = 0,
): AsyncGenerator<Forwarded> {
  const settings = ["-X", "isolation.level=read_committed", "-X", "fetch.wait.max.ms=100"];
  const args = ["-C", "-e", "-q", "-b", brokers.join(), "-t", topic, "-o", `${from}`, "-f", `${FORMAT}\n`];
  const kcat = spawn("kcat", [...args, ...settings], { stdio: ["ignore", "pipe", "inherit"] });
  const closed = once(kcat, "close");
  for await (const line of createInterface(kcat.stdout.setEncoding("latin1"))) yield recordOf(line);
  const [code] = await closed;
  if (code !== 0) throw new Error(`kcat exited with ${code} on ${topic}`);
}

function recordOf(line: string): Forwarded {
  const [partition, timestamp, keyBytes, key, valueBytes, value, headers] = line.split("\t");
  return {
    partition: Number(partition),
    timestamp: Number(timestamp),
    key: keyBytes === "-1" ? null : key,
    value: valueBytes === "-1" ? null : value,
    headers: headers.split(",").map((header) => header.split("=") as [string, string]),
  };
}
