// A process's one memory budget, `--memory`. What is left after the runtime's own needs is the *pool*. Each use may fill
// its share of the pool, and then waits or writes to disk. The shares add up to the pool, so no use waits for another,
// which could deadlock. Caches also borrow whatever the others leave free, and give it back on demand.
import { SketchdError } from "@sketchd/core";
import { Notifier } from "./notifier.ts";

const MiB = 2 ** 20;

const WEIGHTS = {
  /** Records that have been fetched from Kafka and not yet consumed. */
  fetches: 1,
  /** State that awaits a checkpoint or a publish, and the buffers that write it. */
  unsaved: 3,
  posts: 2,
  /** The shards' results that a query process combines. */
  questions: 4,
  /** A merger's work on questions. It has its own share, since questions hold their memory while they wait for it. */
  scans: 3,
  /** Copies of stored rows and of Bloom layers. */
  caches: 1,
} as const;

export type MemoryUse = keyof typeof WEIGHTS;
export const MEMORY_USES = Object.keys(WEIGHTS) as readonly MemoryUse[];

/** The memory that one holder has of a use. Setting `bytes` never waits or fails. */
export interface MemoryAccount {
  bytes: number;
}

export interface MemoryPlan {
  readonly limitBytes: number;
  /** The part of the limit that no account covers: the code, the heap's slack and LevelDB. */
  readonly overheadBytes: number;
  /** The uses that the process's roles have. */
  readonly uses: readonly MemoryUse[];
}

export class MemoryBudget {
  #plan: MemoryPlan = { limitBytes: 3072 * MiB, overheadBytes: 512 * MiB, uses: MEMORY_USES };
  readonly #used: Record<MemoryUse, number> = {
    fetches: 0,
    unsaved: 0,
    posts: 0,
    questions: 0,
    scans: 0,
    caches: 0,
  };
  readonly #caches = new Set<() => void>();
  readonly #freed = new Notifier();

  /** Call once, before the roles start. */
  configure(plan: MemoryPlan): void {
    this.#plan = plan;
  }

  get limitBytes(): number {
    return this.#plan.limitBytes;
  }

  shareOf(use: MemoryUse): number {
    const weights = [...new Set([use, ...this.#plan.uses])].reduce((sum, each) => sum + WEIGHTS[each], 0);
    return Math.floor((this.#poolBytes * WEIGHTS[use]) / weights);
  }

  usedBy(use: MemoryUse): number {
    return this.#used[use];
  }

  /** How much more the caches may hold. It is negative when they must give memory back. */
  get spareBytes(): number {
    const { fetches, unsaved, posts, questions, scans, caches } = this.#used;
    return (
      Math.max(this.#poolBytes - fetches - unsaved - posts - questions - scans, this.shareOf("caches")) -
      caches
    );
  }

  /** `shrink` is called whenever another use has made `spareBytes` negative. */
  addCache(shrink: () => void): void {
    this.#caches.add(shrink);
  }

  /** The holder keeps `bytes` current, and sets it to 0 in the end. */
  open(use: MemoryUse): MemoryAccount {
    let held = 0;
    const change = (bytes: number): void => this.#change(use, bytes);
    return {
      get bytes() {
        return held;
      },
      set bytes(bytes) {
        const more = bytes - held;
        held = bytes;
        change(more);
      },
    };
  }

  /** Waits until `bytes` fit the use's share, and opens an account that holds them. Refuses what could never fit. */
  async reserve(use: MemoryUse, bytes: number, what: string): Promise<MemoryAccount> {
    if (bytes > this.shareOf(use)) throw new SketchdError("too_large", this.describeExcess(use, what));
    const fits = (): boolean => this.#used[use] + bytes <= this.shareOf(use);
    while (!fits()) await this.#freed.until(fits);
    return Object.assign(this.open(use), { bytes });
  }

  /** Words the refusal of `what`, which needs more than the use's whole share. */
  describeExcess(use: MemoryUse, what: string): string {
    const [share, limit] = [this.shareOf(use), this.limitBytes].map((bytes) => Math.floor(bytes / MiB));
    return `${what} needs over ${share} MiB, which is all that --memory ${limit}MB leaves for ${use}`;
  }

  get #poolBytes(): number {
    return this.#plan.limitBytes - this.#plan.overheadBytes;
  }

  #change(use: MemoryUse, bytes: number): void {
    this.#used[use] += bytes;
    if (bytes < 0) this.#freed.notify();
    else if (use !== "caches" && this.spareBytes < 0) for (const shrink of this.#caches) shrink();
  }
}

export const memory = new MemoryBudget();
