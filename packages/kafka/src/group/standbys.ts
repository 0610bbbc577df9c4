import type { StandbyLease } from "@sketchd/core";

type Duty = Omit<StandbyLease, "isInGroup">;

interface Standby {
  readonly revocation: AbortController;
  /** Undefined while the standby is warm. */
  coldSince: number | undefined;
}

/** The standby leases of one merger. They give no rights, so they outlast a lost session. */
export class Standbys {
  readonly #standBy: (lease: Duty) => Promise<void>;
  readonly #leases = new Map<number, Standby>();
  /** Resolves, for each shard, when all work and standbys that were started for it have returned. */
  readonly #finished = new Map<number, Promise<unknown>>();

  /** `standBy` must not reject. */
  constructor(standBy: (lease: Duty) => Promise<void>) {
    this.#standBy = standBy;
  }

  get shards(): number[] {
    return [...this.#leases.keys()].sort((a, b) => a - b);
  }

  get warm(): number[] {
    return this.shards.filter((shard) => this.#leases.get(shard)!.coldSince === undefined);
  }

  coldForLongerThan(ms: number): number[] {
    const before = performance.now() - ms;
    return this.shards.filter((shard) => (this.#leases.get(shard)!.coldSince ?? Infinity) < before);
  }

  /** Follows `shards`. A standby of one of the `owned` shards goes on until `promote` ends it. */
  assign(shards: readonly number[], owned: readonly number[]): void {
    for (const shard of this.shards) if (!shards.includes(shard) && !owned.includes(shard)) this.#end(shard);
    for (const shard of shards) if (!this.#leases.has(shard)) this.#finished.set(shard, this.#follow(shard));
  }

  /** Ends the shard's standby, if it has one. The next one waits for `work`, which uses the same mirror. */
  promote(shard: number, work: Promise<void>): void {
    this.#end(shard);
    this.#finished.set(
      shard,
      Promise.allSettled([this.#finished.get(shard), work]).then(() => undefined),
    );
  }

  /** Ends all standbys, and resolves when they have returned. */
  async close(): Promise<void> {
    this.assign([], []);
    await Promise.all(this.#finished.values());
  }

  async #follow(partition: number): Promise<void> {
    const standby: Standby = { revocation: new AbortController(), coldSince: performance.now() };
    const { signal } = standby.revocation;
    const setWarm = (isWarm: boolean): void => {
      standby.coldSince = isWarm ? undefined : (standby.coldSince ?? performance.now());
    };
    this.#leases.set(partition, standby);
    await this.#finished.get(partition);
    if (!signal.aborted) await this.#standBy({ partition, signal, setWarm });
  }

  #end(shard: number): void {
    this.#leases.get(shard)?.revocation.abort();
    this.#leases.delete(shard);
  }
}
