export const SESSION_TIMEOUT_MS = 10_000;
/** Members rejoin without waiting for their work, so only a broken member reaches this timeout. */
export const REBALANCE_TIMEOUT_MS = 30_000;
/** Allows for a coordinator whose clock runs faster than ours. */
const MARGIN_MS = 500;

/**
 * Tracks how long the coordinator can't have evicted this member. It evicts a session timeout after the last heartbeat,
 * or a rebalance timeout into a rebalance that the member hasn't completed, even if heartbeats continue. Both are
 * counted from when a request was sent, which is before the coordinator started its own timer.
 */
export class Session {
  readonly #onExpiry: () => void;
  #heartbeatAt = -Infinity;
  #stableAt = -Infinity;
  #timer: NodeJS.Timeout | undefined;

  constructor(onExpiry: () => void) {
    this.#onExpiry = onExpiry;
  }

  /** Reads the clock, because after a pause other code may run before the timer fires. */
  live(): boolean {
    return this.#leftMs() > 0;
  }

  /** The coordinator accepted a heartbeat that was sent at `sentAt`. */
  confirmHeartbeat(sentAt: number): void {
    this.#extend(() => (this.#heartbeatAt = Math.max(this.#heartbeatAt, sentAt)));
  }

  /** Any rebalance that the member has yet to complete began after `sentAt`. */
  confirmStable(sentAt: number): void {
    this.#extend(() => (this.#stableAt = Math.max(this.#stableAt, sentAt)));
  }

  /** Ends the session without calling `onExpiry`. */
  end(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#heartbeatAt = -Infinity;
  }

  #leftMs(): number {
    const until = Math.min(this.#heartbeatAt + SESSION_TIMEOUT_MS, this.#stableAt + REBALANCE_TIMEOUT_MS);
    return until - MARGIN_MS - performance.now();
  }

  #extend(change: () => void): void {
    // A late response must not revive leases that have already been seen as lost.
    if (this.#timer && !this.live()) this.#expire();
    change();
    clearTimeout(this.#timer);
    this.#timer = this.live() ? setTimeout(() => this.#expire(), this.#leftMs()) : undefined;
  }

  #expire(): void {
    this.end();
    this.#onExpiry();
  }
}
