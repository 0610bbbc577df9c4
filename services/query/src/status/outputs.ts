import type { OutputTopic } from "@sketchd/core";
import type { OutputAnswer } from "../answers.ts";
import type { QueryOptions } from "../options.ts";
import { decodeProgress } from "../outputs/topics/progress.ts";
import { formatTime } from "../questions/time/instants.ts";
import { report } from "./report.ts";

/** Undefined if no output has a topic. */
export async function outputsStatus({
  outputs,
  outputTopics,
}: QueryOptions): Promise<Record<string, OutputAnswer> | undefined> {
  const entries = outputs.flatMap(({ name, topic, step }) => {
    const ports = outputTopics?.get(name);
    return ports ? statusOf(ports, topic!, step !== undefined).then((status) => [name, status] as const) : [];
  });
  return entries.length > 0 ? Object.fromEntries(await Promise.all(entries)) : undefined;
}

async function statusOf(ports: OutputTopic, topic: string, hasSteps: boolean): Promise<OutputAnswer> {
  const { value, error } = await report(
    "Kafka",
    Promise.all([ports.owner(), hasSteps ? ports.committed() : undefined]),
  );
  const [owner, metadata] = value ?? [];
  const sentUntil = decodeProgress(metadata)?.sentUntil ?? -Infinity;
  return {
    topic,
    owner: owner ?? null,
    sentUntil: sentUntil === -Infinity ? null : formatTime(sentUntil),
    problem: error ?? (owner ? undefined : "no query process runs it yet; if this stays, see their logs"),
  };
}
