// A steady load of events with distinct whole-number ids, through a topic and over HTTP.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type apiAt, until } from "../support/index.ts";

const TICK_MS = 100;
const IDS_PER_TICK = 50;
/** Each id is produced again this many ticks later, so that a copy often comes after a leader has moved. */
const COPY_AFTER_TICKS = 30;
const IDS_PER_POST = 20;
const TIMED_POSTS = 41;

const range = (from: number, count: number) => Array.from({ length: count }, (_, at) => from + at);
/** The groups spread over all shards. */
const eventOf = (id: number) => ({ id, group: id % IDS_PER_POST });

/** Produces with librdkafka until the returned function is called, which resolves with the number of ids. */
export function startProducing(brokers: readonly string[], topic: string): () => Promise<number> {
  const settings = ["-X", "enable.idempotence=true", "-X", "sticky.partitioning.linger.ms=0"];
  // -E keeps kcat going while a broker is down. It still exits with 1 if a record was not delivered.
  const kcat = spawn("kcat", ["-P", "-E", "-b", brokers.join(), "-t", topic, ...settings]);
  let complaints = "";
  kcat.stderr.on("data", (chunk) => (complaints += chunk));
  kcat.stdin.on("error", (error) => (complaints += error));
  const exited = once(kcat, "close");
  let ticks = 0;
  const timer = setInterval(() => {
    const due = [ticks, ticks++ - COPY_AFTER_TICKS].filter((tick) => tick >= 0);
    const ids = due.flatMap((tick) => range(tick * IDS_PER_TICK, IDS_PER_TICK));
    kcat.stdin.write(ids.map((id) => `${JSON.stringify(eventOf(id))}\n`).join(""));
  }, TICK_MS);

  return async () => {
    clearInterval(timer);
    kcat.stdin.end();
    assert.equal((await exited)[0], 0, `kcat failed: ${complaints.slice(-2000)}`);
    return ticks * IDS_PER_TICK;
  };
}

/** Posts one request at a time, and repeats a failed one as a client would. */
export class Poster {
  readonly #post: (events: object[]) => Promise<unknown>;
  /** The number of ids that were acknowledged. */
  ids = 0;
  failures = 0;

  constructor(api: ReturnType<typeof apiAt>, source: string) {
    this.#post = (events) => api.post(source, events);
  }

  async medianMs(): Promise<number> {
    const times: number[] = [];
    while (times.length < TIMED_POSTS) times.push(await this.#postNext());
    return times.sort((a, b) => a - b)[TIMED_POSTS >> 1]!;
  }

  async postDuring<Result>(work: Promise<Result>): Promise<Result> {
    let isOver = false;
    const keepPosting = async () => {
      while (!isOver) await this.#postNext();
    };
    return (await Promise.all([work.finally(() => (isOver = true)), keepPosting()]))[0];
  }

  /** Resolves with the time that the post took, after a pause that sets the load's rate. */
  async #postNext(): Promise<number> {
    const events = range(this.ids, IDS_PER_POST).map(eventOf);
    const startedAt = performance.now();
    const attempt = () => this.#post(events).catch((error) => (this.failures++, Promise.reject(error)));
    await until(attempt, "a post to be acknowledged");
    const tookMs = performance.now() - startedAt;
    this.ids += IDS_PER_POST;
    await sleep(TICK_MS);
    return tookMs;
  }
}
