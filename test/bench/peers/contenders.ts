// The contenders of the pipeline benchmark. Each warms up, is measured over a backlog, and has its answers checked.
import { startRedis } from "../../support/index.ts";
import { meter, type Usage } from "./meter.ts";
import { javaProgram, nodeProgram, withWarmProgram } from "./programs.ts";
import type { Context } from "./section.ts";
import type { Backlog, Topic } from "./topics.ts";

const STREAMS_JVM = ["-XX:+UseG1GC", "-Xms320m", "-Xmx320m", "-XX:+UseTransparentHugePages"];
const KAFKAJS_NODE = ["--max-semi-space-size=64"];

export function runStreams(context: Context, topic: Backlog, warmUp: Topic): Promise<Usage> {
  // Warms up twice, since a new application's objects deoptimize some compiled code.
  const topics = { topic, warmUps: [warmUp, warmUp] };
  return withWarmProgram(context, javaProgram("Sketches", STREAMS_JVM), topics, async (jvm) => {
    const usage = await meter(context, { JVM: jvm }, topic.events, () => jvm.ask("run"));
    await topic.truth.check("Kafka Streams", {
      count: async (page, hourMs) => Number(await jvm.ask("count", page, hourMs)),
      present: async (ids) => Number(await jvm.ask("present", ...ids)),
    });
    return usage;
  });
}

export async function runRedis(context: Context, topic: Backlog, warmUp: Topic): Promise<Usage> {
  const redis = await startRedis();
  try {
    // PFADD scans a sparse value from its start, so values that turn dense sooner trade memory for speed.
    await redis.client.config("SET", "hll-sparse-max-bytes", 1000);
    const command = [...nodeProgram("kafkajs-redis", KAFKAJS_NODE), `${redis.port}`];
    return await withWarmProgram(context, command, { topic, warmUps: [warmUp] }, async (node) => {
      const usage = await meter(context, { Node: node, Redis: redis }, topic.events, () => node.ask("run"));
      await topic.truth.check("Redis", {
        count: (page, hourMs) => redis.client.pfcount(`${page}:${hourMs}`),
      });
      return usage;
    });
  } finally {
    await redis.stop();
  }
}

export function runFloor(context: Context, topic: Backlog, warmUp: Topic): Promise<Usage> {
  return withWarmProgram(context, nodeProgram("floor"), { topic, warmUps: [warmUp] }, (node) =>
    meter(context, { Node: node }, topic.events, () => node.ask("run")),
  );
}
