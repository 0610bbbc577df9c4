import { singleFlight, withTimeout } from "@sketchd/async";
import { messageOf, type Owners, type ShardLocation } from "@sketchd/core";
import { QUICK_REPLY_MS } from "./merger-pool.ts";

/** Kafka names no owners during a rebalance, so a shard's standbys must be known before they are needed. */
const AGE_MS_MAX = 2000;
const NOWHERE: ShardLocation = { owner: undefined, standbys: [] };

/** The last known owner and standbys of each shard. A stale entry is safe, since a merger refuses what it lacks. */
export class Locations {
  #byShard: ReadonlyMap<number, ShardLocation> = new Map();
  #mergers: ReadonlySet<string> = new Set();
  #askedAt = -Infinity;
  readonly #lookUp: () => Promise<void>;

  /** `onMergers` gets the URLs of all mergers after each look-up. */
  constructor(owners: Owners, onMergers: (urls: ReadonlySet<string>) => void) {
    this.#lookUp = singleFlight(async () => {
      this.#askedAt = performance.now();
      this.#byShard = await owners.locate();
      const all = [...this.#byShard.values()];
      this.#mergers = new Set(
        all.flatMap(({ owner, standbys }) => (owner ? [owner, ...standbys] : standbys)),
      );
      onMergers(this.#mergers);
    });
  }

  of(shard: number): ShardLocation {
    return this.#byShard.get(shard) ?? NOWHERE;
  }

  /** Never rejects. If Kafka fails or is slow, resolves with a clause that says so. */
  refresh(): Promise<string> {
    return withTimeout(QUICK_REPLY_MS, "Kafka", this.#lookUp()).then(
      () => "",
      (error: unknown) => `, and its owner can't be looked up: ${messageOf(error)}`,
    );
  }

  /** Doesn't wait for the look-up. */
  refreshIfOld(): void {
    if (performance.now() - this.#askedAt > AGE_MS_MAX) this.#lookUp().catch(() => undefined);
  }

  /** Looks up whether the merger still owns or follows a shard. */
  async hasShards(url: string): Promise<boolean> {
    await this.refresh();
    return this.#mergers.has(url);
  }
}
