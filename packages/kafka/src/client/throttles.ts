import type { Api } from "./messages.ts";

const QUOTAS: Partial<Record<Api, string>> = { Produce: "producer_byte_rate", Fetch: "consumer_byte_rate" };

/**
 * A broker tells a client that is over its quota how long to wait (KIP-219). The quota covers all of a client's
 * connections to that broker, so the wait is remembered here, for each kind of request.
 */
export class Throttles {
  readonly #until = new Map<string, number>();

  /** How long a request must still wait. It is not positive if the request may be sent now. */
  leftMs(broker: string, api: Api): number {
    return (this.#until.get(`${broker} ${api}`) ?? 0) - performance.now();
  }

  note(broker: string, api: Api, throttleMs: number): void {
    if (throttleMs > this.leftMs(broker, api))
      this.#until.set(`${broker} ${api}`, performance.now() + throttleMs);
  }
}

export function describeThrottle(api: Api, throttleMs: number): string {
  const quota = QUOTAS[api] ?? "request_percentage";
  return `it is over a quota such as ${quota}, so its ${api} requests wait ${throttleMs} ms`;
}
