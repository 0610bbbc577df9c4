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

/** What is committed, from the start: to the present end, or else on and on until `followUntil` aborts. */
export async function* readOutput(
  brokers: readonly string[],
  topic: string,
  followUntil?: AbortSignal,
): AsyncGenerator<Forwarded> {
  const args = ["-C", "-q", "-b", brokers.join(), "-t", topic, "-o", "beginning", "-f", `${FORMAT}\n`];
  const kcat = spawn("kcat", [...args, "-X", "isolation.level=read_committed", followUntil ? "-u" : "-e"], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const closed = once(kcat, "close");
  followUntil?.addEventListener("abort", () => kcat.kill("SIGKILL"));
  for await (const line of createInterface(kcat.stdout.setEncoding("latin1"))) {
    if (followUntil?.aborted) return;
    const [partition, timestamp, keyBytes, key, valueBytes, value, headers] = line.split("\t");
    yield {
      partition: Number(partition),
      timestamp: Number(timestamp),
      key: keyBytes === "-1" ? null : key,
      value: valueBytes === "-1" ? null : value,
      headers: headers.split(",").map((header) => header.split("=") as [string, string]),
    };
  }
  const [code] = await closed;
  if (code !== 0 && !followUntil?.aborted) throw new Error(`kcat exited with ${code} on ${topic}`);
}
