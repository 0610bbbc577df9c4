// Clients that read and write at a steady rate, however slow the answers are. They retry no error.
import { once } from "node:events";
import { Agent, request } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { Redis } from "ioredis";
import { views } from "../workload.ts";
import type { Installation } from "./rollout.ts";

/** Each tick has four reads and two writes. */
const TICK_MS = 100;
const EVENTS_PER_POST = 50;
const TIMEOUT_MS = 30_000;

export interface Outcomes {
  count: number;
  slowestMs: number;
  errors: string[];
}

export class Clients {
  readonly #agent = new Agent({ keepAlive: true });
  readonly #redis: { reads: Redis; writes: Redis };
  readonly #views = views(100_000_000, 3);
  /** The ids of the last post that was acknowledged. */
  #posted: string[] = [];
  #ticks = 0;

  constructor(installation: Installation) {
    this.#agent.createConnection = () =>
      connect({ host: "127.0.0.1", port: installation.endpoint().port, noDelay: true });
    const connectRedis = () => {
      const redis = new Redis({
        host: "127.0.0.1",
        port: installation.endpoint().redisPort,
        commandTimeout: TIMEOUT_MS,
        retryStrategy: () => ((redis.options.port = installation.endpoint().redisPort), 1),
      });
      return redis;
    };
    // A connection's replies come in order, so a read would wait for a write that has no owner.
    this.#redis = { reads: connectRedis(), writes: connectRedis() };
  }

  /** Reads and writes for as long as `act` runs, and then waits for the last answers. */
  async during(act: () => Promise<unknown>): Promise<Record<"reads" | "writes", Outcomes>> {
    const [reads, writes] = [0, 1].map((): Outcomes => ({ count: 0, slowestMs: 0, errors: [] }));
    const calls: Promise<void>[] = [];
    const ticks = setInterval(() => {
      this.#ticks++;
      calls.push(
        ...this.#reads().map((call) => measure(call, reads)),
        ...this.#writes().map((call) => measure(call, writes)),
      );
    }, TICK_MS);
    await act().finally(() => clearInterval(ticks));
    await Promise.all(calls);
    return { reads, writes };
  }

  close(): void {
    this.#agent.destroy();
    for (const redis of Object.values(this.#redis)) redis.disconnect();
  }

  #reads() {
    return [
      () => this.#call(`sketches/visitors/count?where.page=/p/${1 + (this.#ticks % 100)}`),
      () => this.#call("sketches/countries/count?by=country"),
      async () => {
        const keys = [...this.#posted, "never sent"];
        const { present } = await this.#call(
          "sketches/seen/contains",
          "application/json",
          JSON.stringify({ keys }),
        );
        if (present.slice(0, -1).includes(false)) throw new Error("a lookup omits an acknowledged post");
      },
      () => this.#redis.reads.pfcount(`key-${this.#ticks % 100}`),
    ];
  }

  #writes() {
    return [
      async () => {
        const events = Array.from({ length: EVENTS_PER_POST }, () => this.#views.next().value);
        await this.#call(
          "sources/clicks/events",
          "application/x-ndjson",
          events.map(({ json }) => json).join("\n"),
        );
        this.#posted = events.map(({ id }) => id);
      },
      () => this.#redis.writes.pfadd(`key-${this.#ticks % 100}`, this.#ticks),
    ];
  }

  async #call(path: string, type?: string, body?: string) {
    const post = type && { method: "POST", headers: { "content-type": type } };
    const options = { ...post, agent: this.#agent, signal: AbortSignal.timeout(TIMEOUT_MS) };
    const [response] = await once(request(`http://127.0.0.1/v1/${path}`, options).end(body), "response");
    const answer = await text(response);
    if (response.statusCode !== 200) throw new Error(answer);
    return JSON.parse(answer);
  }
}

async function measure(call: () => Promise<unknown>, outcomes: Outcomes): Promise<void> {
  const startedAt = performance.now();
  await call().catch((error) => outcomes.errors.push(`${new Date().toJSON()} ${error.message}`));
  outcomes.count++;
  outcomes.slowestMs = Math.max(outcomes.slowestMs, Math.round(performance.now() - startedAt));
}
