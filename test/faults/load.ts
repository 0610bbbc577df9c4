// A light, steady stream of events on the topic and over HTTP. Each is resent until it is acknowledged.
import { setTimeout as sleep } from "node:timers/promises";
import kafkajs, { type Producer } from "kafkajs";
import { until } from "../support/index.ts";
import type { Checker } from "./checker.ts";
import { type Cluster, PARTITIONS } from "./cluster.ts";
import { type Event, eventMaker, lineOf } from "./events.ts";
import { PATIENCE_MS } from "./fleet.ts";
import { call } from "./questions.ts";
import type { Random } from "./random.ts";

const PAUSE_MS = 100;
const TOPIC_EVENTS_PER_SECOND = 100;
const EVENTS_PER_SEND_MAX = 200;
/** Small posts from several clients, so that some get through while a shard is down. */
const POSTERS = 5;

/** Resolves once `signal` has aborted and all that was sent is acknowledged. */
export function runLoad(cluster: Cluster, checker: Checker, random: Random, signal: AbortSignal) {
  const makeEvent = eventMaker(random.fork());

  async function keepWriting(
    via: Event["via"],
    size: () => number,
    write: (lines: string[]) => Promise<unknown>,
  ) {
    while (!signal.aborted) {
      const events = Array.from({ length: size() }, () => makeEvent(via));
      checker.sending(events);
      const attempt = async () => (await write(events.map(lineOf))) || void (await sleep(PAUSE_MS));
      await until(attempt, `a write by ${via} to be acknowledged`, 2 * PATIENCE_MS);
      checker.acknowledged(events);
      await sleep(PAUSE_MS);
    }
  }

  let sentAt = performance.now();
  /** Slow acknowledgements make for larger sends, and not for a lighter load. */
  function accrued() {
    const seconds = (performance.now() - sentAt) / 1000;
    sentAt = performance.now();
    return Math.min(Math.ceil(seconds * TOPIC_EVENTS_PER_SECOND), EVENTS_PER_SEND_MAX);
  }

  let producer: Producer | undefined;
  async function produce(lines: string[]) {
    try {
      if (!producer) {
        producer = cluster.brokers.client.producer({
          createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
        });
        await producer.connect();
      }
      const messages = lines.map((value) => ({ value, partition: random.below(PARTITIONS) }));
      return await producer.send({ topic: cluster.topic, messages });
    } catch {
      // kafkajs would keep trying the leader that it knows.
      await producer?.disconnect();
      return (producer = undefined);
    }
  }

  const post = (lines: string[]) =>
    call(`${cluster.url(random)}/v1/sources/clicks/events`, "application/x-ndjson", lines.join("\n")).catch(
      (error) => void checker.violations.push(error.message),
    );

  return Promise.all([
    keepWriting("topic", accrued, produce).finally(() => producer?.disconnect()),
    ...Array.from({ length: POSTERS }, () => keepWriting("post", () => 1, post)),
  ]);
}
