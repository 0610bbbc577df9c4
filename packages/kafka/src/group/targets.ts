// Where each shard and its standbys should be in the end. shard-assignor.ts takes the steps that lead there.
//
// The members repeat their targets in each subscription, and a balanced target is kept as it is. So targets change only
// when the members do, whichever member leads the group and however the standbys' warmth comes and goes.

/** A merger, as its subscription describes it. The sets hold shard numbers. */
export interface Candidate {
  /** Empty if it has none. Such a merger shares a rack with no other. */
  readonly rack: string;
  /** Its `kafka.standbys`. */
  readonly standbyCount: number;
  readonly isLeaving: boolean;
  /** The shards that it still works on, including those that it drains. */
  readonly owned: ReadonlySet<number>;
  /** The shards that it was last assigned as their owner. */
  readonly former: ReadonlySet<number>;
  readonly standbys: ReadonlySet<number>;
  readonly warm: ReadonlySet<number>;
  readonly targetOwned: ReadonlySet<number>;
  readonly targetStandbys: ReadonlySet<number>;
}

export interface Target {
  readonly shard: number;
  owner: Candidate;
  readonly standbys: Set<Candidate>;
}

/** Counts something for each merger. */
export class Loads {
  readonly #counts = new Map<Candidate, number>();

  of(merger: Candidate): number {
    return this.#counts.get(merger) ?? 0;
  }

  add(merger: Candidate, change = 1): void {
    this.#counts.set(merger, this.of(merger) + change);
  }
}

/** The first of the items whose costs are lowest. A later cost only breaks the ties of the earlier ones. */
export function cheapest<Item>(items: Iterable<Item>, costsOf: (item: Item) => number[]): Item | undefined {
  let best: { item: Item; costs: number[] } | undefined;
  for (const item of items) {
    const [costs, lowest] = [costsOf(item), best?.costs];
    const at = costs.findIndex((cost, index) => cost !== lowest?.[index]);
    if (!lowest || (at >= 0 && costs[at]! < lowest[at]!)) best = { item, costs };
  }
  return best?.item;
}

/** Ranks how much a merger has to restore before it can serve the shard. */
function distance({ owned, warm, standbys, former }: Candidate, shard: number): number {
  if (owned.has(shard)) return 0;
  if (warm.has(shard)) return 1;
  return standbys.has(shard) || former.has(shard) ? 2 : 3;
}

/** Returns one target for each shard, in order. `mergers` are those that stay, of which there must be one. */
export function chooseTargets(mergers: readonly Candidate[], shardCount: number): Target[] {
  const targets = chooseOwners(mergers, shardCount);
  // While a change of the setting rolls out, the result must not depend on which member leads.
  const wanted = Math.max(...mergers.map(({ standbyCount }) => standbyCount));
  if (wanted > 0) new StandbyPlacement(mergers, targets).place(Math.min(wanted, mergers.length - 1));
  return targets;
}

function chooseOwners(mergers: readonly Candidate[], shardCount: number): Target[] {
  const loads = new Loads();
  const pick = (among: readonly Candidate[], shard: number): Candidate | undefined => {
    const owner = cheapest(among, (merger) => [distance(merger, shard), loads.of(merger)]);
    if (owner) loads.add(owner);
    return owner;
  };
  const kept = Array.from({ length: shardCount }, (_, shard) => {
    const intended = mergers.filter(({ targetOwned }) => targetOwned.has(shard));
    return pick(intended.length > 0 ? intended : mergers.filter(({ owned }) => owned.has(shard)), shard);
  });
  const targets = kept.map((owner, shard): Target => ({
    shard,
    owner: owner ?? pick(mergers, shard)!,
    standbys: new Set(),
  }));

  for (;;) {
    const counts = mergers.map((merger) => loads.of(merger));
    const [most, least] = [Math.max(...counts), Math.min(...counts)];
    if (most - least <= 1) return targets;
    const to = mergers[counts.indexOf(least)]!;
    const surplus = targets.filter(({ owner }) => loads.of(owner) === most);
    const target = cheapest(surplus, ({ shard, owner }) => [
      distance(to, shard) - distance(owner, shard),
      // Like the assignor of the other groups, a merger keeps its lowest shards.
      -shard,
    ])!;
    loads.add(target.owner, -1);
    loads.add(to);
    target.owner = to;
  }
}

const sharesRack = (merger: Candidate, others: readonly Candidate[]): boolean =>
  merger.rack !== "" && others.some(({ rack }) => rack === merger.rack);

/** Moves a shard's standby to another merger, after the move that `previous` names has given `from` one more. */
interface Move {
  readonly target: Target;
  readonly from: Candidate;
  readonly to: Candidate;
  readonly previous: Move | undefined;
}

/** Spreads each shard's copies over as many racks as it can, and within that evens out the copies of each merger. */
class StandbyPlacement {
  readonly #mergers: readonly Candidate[];
  readonly #targets: readonly Target[];
  /** Owned shards count too, since both kinds of copy take memory and disk. */
  readonly #copies = new Loads();
  /** For each owner, how many of its shards each merger follows. If those are even, so is a failover. */
  readonly #followers: ReadonlyMap<Candidate, Loads>;

  constructor(mergers: readonly Candidate[], targets: readonly Target[]) {
    this.#mergers = mergers;
    this.#targets = targets;
    this.#followers = new Map(mergers.map((merger) => [merger, new Loads()]));
  }

  place(count: number): void {
    for (const target of this.#targets) {
      this.#copies.add(target.owner);
      for (const merger of this.#others(target))
        if (merger.targetStandbys.has(target.shard)) this.#add(target, merger);
    }
    for (const target of this.#targets) this.#choose(target, count);
    for (let last; (last = this.#findMoves());) {
      for (let move: Move | undefined = last; move; move = move.previous) {
        this.#remove(move.target, move.from);
        this.#add(move.target, move.to);
      }
    }
  }

  #choose(target: Target, count: number): void {
    const { shard, owner, standbys } = target;
    for (const merger of standbys) this.#remove(target, merger);
    while (standbys.size < count) {
      const holders = [owner, ...standbys];
      const best = cheapest(this.#others(target), (merger) => [
        Number(sharesRack(merger, holders)),
        Number(!merger.targetStandbys.has(shard)),
        distance(merger, shard),
        this.#copies.of(merger),
        this.#followers.get(owner)!.of(merger),
      ]);
      this.#add(target, best!);
    }
  }

  /**
   * Finds the shortest chain of moves that takes a copy from one merger and gives one to a merger with at least two
   * fewer. One move may not do, because the second merger can have all of the first one's shards already.
   */
  #findMoves(): Move | undefined {
    const copies = this.#copies;
    const emptiestFirst = this.#mergers.toSorted((a, b) => copies.of(a) - copies.of(b));
    // What a fuller merger has reached in vain is of no use to a later one.
    const unreached = new Set(emptiestFirst);
    for (const start of emptiestFirst.toReversed()) {
      if (copies.of(start) - copies.of(emptiestFirst[0]!) <= 1) break;
      if (!unreached.delete(start)) continue;
      const queue: (Move | undefined)[] = [undefined];
      for (const previous of queue) {
        const from = previous?.to ?? start;
        const followed = this.#targets.filter(({ standbys }) => standbys.has(from));
        for (const to of unreached) {
          const target = this.#bestToMove(followed, from, to);
          if (!target) continue;
          const move = { target, from, to, previous };
          if (copies.of(start) - copies.of(to) > 1) return move;
          unreached.delete(to);
          queue.push(move);
        }
      }
    }
    return undefined;
  }

  /** Picks among the shards that `from` follows. No move may cost a shard a rack. */
  #bestToMove(followed: readonly Target[], from: Candidate, to: Candidate): Target | undefined {
    const movable = followed.filter(({ owner, standbys }) => {
      if (owner === to || standbys.has(to)) return false;
      const rest = [owner, ...standbys].filter((merger) => merger !== from);
      return sharesRack(from, rest) || !sharesRack(to, rest);
    });
    return cheapest(movable, ({ shard, owner }) => [
      distance(to, shard) - distance(from, shard),
      this.#followers.get(owner)!.of(to) - this.#followers.get(owner)!.of(from),
    ]);
  }

  #others({ owner, standbys }: Target): Candidate[] {
    return this.#mergers.filter((merger) => merger !== owner && !standbys.has(merger));
  }

  #add(target: Target, merger: Candidate): void {
    target.standbys.add(merger);
    this.#copies.add(merger);
    this.#followers.get(target.owner)!.add(merger);
  }

  #remove(target: Target, merger: Candidate): void {
    target.standbys.delete(merger);
    this.#copies.add(merger, -1);
    this.#followers.get(target.owner)!.add(merger, -1);
  }
}
