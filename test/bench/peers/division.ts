// How work divides among 1, 2 and 4 workers and mergers, and what the internal topics carry. One run of each.
import { topicNames } from "../../../packages/kafka/src/topics.ts";
import { apiAt } from "../../support/index.ts";
import { logged, sum } from "./meter.ts";
import type { Context, Result } from "./section.ts";
import { drain, type Installation, withWarmSketchd } from "./sketchd.ts";
import { type Backlog, bytesOf, mainTopics, warmUpTopics } from "./topics.ts";

function percents(parts: number[]): string {
  return parts.map((part) => Math.round((100 * part) / sum(parts))).join(", ");
}

async function measure(context: Context, installation: Installation, backlog: Backlog) {
  const { prefix, workers, mergers, query } = installation;
  const { shards } = await apiAt(query.url).status();
  const { deltas, state } = topicNames(prefix);
  const sizes = () => [deltas, state].map((topic) => bytesOf(context, topic, shards.length));
  const before = sizes();
  const usage = logged(`${workers.length} of each`, await drain(context, installation, backlog));
  const [deltaBytes, stateBytes] = sizes().map((after, at) =>
    after.map((bytes, shard) => bytes - before[at][shard]),
  );

  const nsOf = (role: string) =>
    Object.entries(usage.processes).flatMap(([name, { ns }]) => (name.startsWith(role) ? ns : []));
  const partitions = workers.map(({ logs }) => {
    const lines = (msg: string) =>
      logs.filter((line) => line.topic === backlog.name && line.msg === msg).length;
    return lines("reading the partition") - lines("released the partition");
  });
  const owned = mergers.map(({ url }) => sum(deltaBytes.filter((_, shard) => shards[shard].owner === url)));
  const perEvent = (bytes: number[]) => sum(bytes) / backlog.events;
  return {
    cost: [
      sum(nsOf("worker")),
      sum(nsOf("merger")),
      usage.brokerNs,
      perEvent(deltaBytes),
      perEvent(stateBytes),
    ],
    balance: [
      partitions.join(", "),
      percents(nsOf("worker")),
      percents(nsOf("merger")),
      percents(owned),
      (100 * Math.max(...deltaBytes)) / sum(deltaBytes),
    ],
  };
}

export async function division(context: Context): Promise<Result> {
  const [{ none: backlog }, { none: warmUp }] = [await mainTopics(context), await warmUpTopics(context)];
  const runs = [];
  for (const size of [1, 2, 4]) {
    const setting = { topic: backlog.name, warmUp, size };
    runs.push({
      size,
      ...(await withWarmSketchd(context, setting, (each) => measure(context, each, backlog))),
    });
  }
  const first = "Workers, and mergers";
  return {
    rows: [],
    tables: [
      {
        caption: `Division: what one of ${backlog.events.toLocaleString("en")} uncompressed events costs, over all processes.`,
        head: [first, "Workers' CPU ns", "Mergers' CPU ns", "Broker's ns", "Deltas bytes", "State bytes"],
        rows: runs.map(({ size, cost }) => [size, ...cost]),
      },
      {
        caption: "Balance: each process's share in those runs.",
        head: [
          first,
          "Partitions",
          "Workers' CPU %",
          "Mergers' CPU %",
          "Mergers' deltas %",
          "Largest shard's deltas %",
        ],
        rows: runs.map(({ size, balance }) => [size, ...balance]),
      },
    ],
  };
}
