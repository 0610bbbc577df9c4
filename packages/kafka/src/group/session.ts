export const SESSION_TIMEOUT_MS = 10_000;
/** Members rejoin at once, without waiting for their work, so only a broken one uses this up. */
export const REBALANCE_TIMEOUT_MS = 30_000;
/** For a coordinator whose clock runs faster than ours. */
const MARGIN_MS = 500;

/**
 * The time until which the coordinator can't have dropped this member. It does so in two ways: a session after
 * the last heartbeat, or a rebalance timeout into a round that the member hasn't completed, heartbeats or not.
 * Both are counted from when a request was sent, which is before the coordinator started its own timer.
 */
export class Session {
  readonly #onLapse: () => void;
  #heardAt = -Infinity;
  #settledAt = -Infinity;
  #timer: NodeJS.Timeout | undefined;

  constructor(onLapse: () => void) {
    this.#onLapse = onLapse;
  }

  /** Reads the clock, since after a pause other code runs before the timer does. */
  live(): boolean {
    return this.#leftMs() > 0;
  }

  /** The coordinator accepted a heartbeat that was sent at `sentAt`. */
  heard(sentAt: number): void {
    this.#extend(() => (this.#heardAt = Math.max(this.#heardAt, sentAt)));
  }

  /** No round that the member has yet to complete began before `sentAt`. */
  settled(sentAt: number): void {
    this.#extend(() => (this.#settledAt = Math.max(this.#settledAt, sentAt)));
  }

  /** Ends the session without calling `onLapse`. */
  end(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#heardAt = -Infinity;
  }

  #leftMs(): number {
    const until = Math.min(this.#heardAt + SESSION_TIMEOUT_MS, this.#settledAt + REBALANCE_TIMEOUT_MS);
    return until - MARGIN_MS - performance.now();
  }

  #extend(change: () => void): void {
    // A late answer must not revive leases that have already been seen as lost.
    if (this.#timer && !this.live()) this.#lapse();
    change();
    clearTimeout(this.#timer);
    this.#timer = this.live() ? setTimeout(() => this.#lapse(), this.#leftMs()) : undefined;
  }

  #lapse(): void {
    this.end();
    this.#onLapse();
  }
}
