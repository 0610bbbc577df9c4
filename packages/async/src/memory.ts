// A process's one memory budget, `--memory`. What is left after the runtime's own needs is the *pool*. Each use may fill
// its share of the pool, and then waits or writes to disk. The shares add up to the pool, so no use waits for another,
// which could deadlock. Caches, and in part unsaved state, borrow what the others leave free, and give it back.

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
  scans: 4,
  /** Copies of stored rows and of Bloom layers. */
  caches: 1,
  /** What must stay in memory, such as the list of a sketch's windows. It can't wait, so it shrinks the pool instead. */
  indexes: 0,
} as const;

/** Indexes shrink the pool only to this part of it, so that the other uses can still make progress. */
const POOL_SHARE_MIN = 1 / 4;
/** Past this part of the limit, resident memory grows at the caches' expense. The rest is for sudden peaks. */
const RESIDENT_SHARE_MAX = 7 / 8;
/** Once resident memory has stayed below that for this long, the caches may borrow all that is free again. */
const CALM_MS = 60_000;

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
  #plan: MemoryPlan = { limitBytes: 4096 * MiB, overheadBytes: 512 * MiB, uses: MEMORY_USES };
  readonly #used = Object.fromEntries(MEMORY_USES.map((use) => [use, 0])) as Record<MemoryUse, number>;
  readonly #caches = new Set<() => void>();
  /** Set while resident memory is too high: the most that it has been, and what that leaves for the caches. */
  #pressure: { peakBytes: number; cacheBytesMax: number; notedAt: number } | undefined;

  /** Call once, before the roles start. */
  configure(plan: MemoryPlan): void {
    this.#plan = plan;
  }

  get limitBytes(): number {
    return this.#plan.limitBytes;
  }

  shareOf(use: MemoryUse): number {
    const { uses } = this.#plan;
    const weights = uses.reduce<number>(
      (sum, each) => sum + WEIGHTS[each],
      uses.includes(use) ? 0 : WEIGHTS[use],
    );
    return Math.floor((this.#poolBytes * WEIGHTS[use]) / weights);
  }

  usedBy(use: MemoryUse): number {
    return this.#used[use];
  }

  /** The part of these uses' shares that they don't use now. */
  idleBytesOf(uses: readonly MemoryUse[]): number {
    const planned = uses.filter((use) => this.#plan.uses.includes(use));
    return planned.reduce((sum, use) => sum + Math.max(this.shareOf(use) - this.#used[use], 0), 0);
  }

  /** How much more the caches may hold. It is negative when they must give memory back. */
  get spareBytes(): number {
    const { fetches, unsaved, posts, questions, scans, caches } = this.#used;
    const freeBytes = this.#poolBytes - fetches - unsaved - posts - questions - scans;
    const bytesMax = Math.min(freeBytes, this.#pressure?.cacheBytesMax ?? Infinity);
    return Math.max(bytesMax, this.shareOf("caches")) - caches;
  }

  /**
   * Has the caches make up for memory that no account knows of, such as the holes in malloc's heap. Only a new peak
   * costs them anything: what they free is reused, but is seldom returned to the system.
   */
  noteResident(bytes: number, now = performance.now()): void {
    const bytesMax = this.limitBytes * RESIDENT_SHARE_MAX;
    if (bytes <= bytesMax) {
      if (this.#pressure && now - this.#pressure.notedAt > CALM_MS) this.#pressure = undefined;
      return;
    }
    const { peakBytes, cacheBytesMax } = this.#pressure ?? {
      peakBytes: bytesMax,
      cacheBytesMax: this.#used.caches,
    };
    const growth = Math.max(bytes - peakBytes, 0);
    this.#pressure = { peakBytes: peakBytes + growth, cacheBytesMax: cacheBytesMax - growth, notedAt: now };
    this.shrinkCaches();
  }

  /** `shrink` is called whenever another use has made `spareBytes` negative. */
  addCache(shrink: () => void): void {
    this.#caches.add(shrink);
  }

  /** Has the caches give back what they hold beyond `spareBytes`. */
  shrinkCaches(): void {
    for (const shrink of this.#caches) if (this.spareBytes < 0) shrink();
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

  /** Words the refusal of `what`, which needs more than the use's whole share. */
  describeExcess(use: MemoryUse, what: string): string {
    const [share, limit] = [this.shareOf(use), this.limitBytes].map((bytes) => Math.floor(bytes / MiB));
    return `${what} needs over ${share} MiB, which is all that --memory ${limit}MB leaves for ${use}`;
  }

  get #poolBytes(): number {
    const bytes = this.#plan.limitBytes - this.#plan.overheadBytes;
    return Math.max(bytes - this.#used.indexes, bytes * POOL_SHARE_MIN);
  }

  #change(use: MemoryUse, bytes: number): void {
    this.#used[use] += bytes;
    if (bytes > 0 && use !== "caches") this.shrinkCaches();
  }
}

export const memory = new MemoryBudget();
