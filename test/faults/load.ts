// A light, steady stream of events on the topics and over HTTP. Each is resent until it is acknowledged.
import { Mutex, sleep } from "@sketchd/async";
import kafkajs, { type Producer } from "kafkajs";
import { until } from "../support/index.ts";
import type { Cluster } from "./cluster.ts";
import { chunksOf, type Event, eventMaker, lineOf, type Source, SOURCES } from "./events.ts";
import { WAIT_TIMEOUT_MS } from "./fleet.ts";
import { call } from "./questions.ts";
import type { Random } from "./random.ts";

const PAUSE_MS = 100;
const TOPIC_EVENTS_PER_SECOND = 100;
const EVENTS_PER_SEND_MAX = 200;
const EVENTS_PER_RESEND = 2000;
/** Small posts from several clients, so that some get through while a shard is down. */
const POSTERS = 5;

export class Load {
  /** While this is set, no event is late. */
  onTime = false;
  readonly #cluster: Cluster;
  readonly #random: Random;
  readonly #makeEvent: ReturnType<typeof eventMaker>;
  readonly #producing = new Mutex();
  #producer: Producer | undefined;
  #produced = 0;

  constructor(cluster: Cluster, random: Random) {
    this.#cluster = cluster;
    this.#random = random;
    this.#makeEvent = eventMaker(random.fork());
  }

  /** Resolves once `signal` has aborted and all that was sent is acknowledged. */
  async run(signal: AbortSignal): Promise<void> {
    async function repeat(write: () => Promise<unknown>) {
      while (!signal.aborted) await write().then(() => sleep(PAUSE_MS));
    }

    let sentAt = performance.now();
    /** How many events to send now. Slow acknowledgements lead to larger sends, not to a lighter load. */
    function accrued() {
      const seconds = (performance.now() - sentAt) / 1000;
      sentAt = performance.now();
      return Math.min(Math.ceil(seconds * TOPIC_EVENTS_PER_SECOND), EVENTS_PER_SEND_MAX);
    }

    await Promise.all([
      repeat(() => this.whileIdle(() => this.#writeNew("topic", accrued()))).finally(() =>
        this.#producer?.disconnect(),
      ),
      ...Array.from({ length: POSTERS }, () => repeat(() => this.post())),
    ]);
  }

  /** Runs `act` while no write to the topics is in flight. */
  whileIdle<Result>(act: () => Promise<Result>): Promise<Result> {
    return this.#producing.runExclusive(act);
  }

  /** Resolves once the topics have acknowledged `count` events that were made after this call. */
  async sends(count: number): Promise<void> {
    const before = await this.whileIdle(async () => this.#produced);
    await until(() => this.#produced >= before + count, `${count} more events`, WAIT_TIMEOUT_MS);
  }

  /** Posts a new event, and resolves with it once that is acknowledged. */
  post(): Promise<Event[]> {
    return this.#writeNew("post", 1);
  }

  /** Sends events to `clicks` again, each by the route (topic or post) that it first took. */
  async resend(events: readonly Event[]): Promise<void> {
    const chunksVia = (via: Event["via"]) =>
      chunksOf(
        events.filter((event) => event.via === via),
        EVENTS_PER_RESEND,
      );
    for (const some of chunksVia("topic")) await this.whileIdle(() => this.#write(some, ["clicks"]));
    for (const some of chunksVia("post")) await this.#write(some, ["clicks"]);
  }

  async #writeNew(via: Event["via"], count: number): Promise<Event[]> {
    const events = Array.from({ length: count }, () => this.#makeEvent(via, this.onTime));
    this.#cluster.checker.sending(events);
    await this.#write(events, SOURCES);
    this.#cluster.checker.acknowledged(events);
    if (via === "topic") this.#produced += count;
    return events;
  }

  async #write(events: readonly Event[], sources: readonly Source[]): Promise<void> {
    const [{ via }] = events;
    const write = () => (via === "post" ? this.#post(events) : this.#produce(events, sources));
    const attempt = async () => (await write()) || void (await sleep(PAUSE_MS));
    await until(attempt, `a write by ${via} to be acknowledged`, 2 * WAIT_TIMEOUT_MS);
  }

  async #produce(events: readonly Event[], sources: readonly Source[]) {
    const { brokers, topics } = this.#cluster;
    try {
      if (!this.#producer) {
        this.#producer = brokers.client.producer({
          createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
        });
        await this.#producer.connect();
      }
      // sketchd takes the edges of a gap from the records' timestamps.
      const messages = events.map((event) => ({
        value: lineOf(event),
        partition: event.partition,
        timestamp: `${event.time}`,
      }));
      return await this.#producer.sendBatch({
        topicMessages: sources.map((source) => ({ topic: topics[source], messages })),
      });
    } catch {
      // kafkajs would keep retrying the stale leader.
      await this.#producer?.disconnect();
      return (this.#producer = undefined);
    }
  }

  #post(events: readonly Event[]) {
    const url = `${this.#cluster.url(this.#random)}/v1/sources/clicks/events`;
    return call(url, "application/x-ndjson", events.map(lineOf).join("\n")).catch(
      (error) => void this.#cluster.checker.violations.push(error.message),
    );
  }
}
