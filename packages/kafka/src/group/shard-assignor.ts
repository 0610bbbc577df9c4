// The assignor of the mergers' group. A planned move of a shard takes three rebalances:
//
//   1. The target gets a standby, while the owner keeps the shard. The target rejoins when its standby is warm.
//   2. The shard goes to nobody. Its owner drains it and rejoins, while the standby answers reads.
//   3. No member claims the shard any more, so the target gets it.
import { type Candidate, cheapest, chooseTargets, Loads, type Target } from "./targets.ts";

/** One merger's part of an assignment. */
export interface Share {
  readonly owned: number[];
  readonly standbys: number[];
  readonly targetOwned: number[];
  readonly targetStandbys: number[];
  /** Whether another merger stays in the group. */
  readonly hasSuccessor: boolean;
  /** Whether the whole group has reached its targets, so that no further rebalance is expected. */
  readonly isFinal: boolean;
}

/** Returns one share for each merger, in order. No merger gets a shard that another still claims. */
export function assignShards(mergers: readonly Candidate[], shardCount: number): Share[] {
  const staying = mergers.filter(({ isLeaving }) => !isLeaving);
  const shares = new Map<Candidate, Share>();
  for (const merger of mergers) {
    const lists = { owned: [], standbys: [], targetOwned: [], targetStandbys: [] };
    shares.set(merger, { ...lists, hasSuccessor: staying.some((other) => other !== merger), isFinal: false });
  }
  if (staying.length === 0) {
    // Each merger stops as soon as it learns this, so nothing is worth moving.
    for (let shard = 0; shard < shardCount; shard++) {
      const owner = activeOwner(mergers, shard);
      if (owner) shares.get(owner)!.owned.push(shard);
    }
    return [...shares.values()];
  }

  const loads = new Loads();
  for (const merger of staying) loads.add(merger, merger.owned.size);
  let isFinal = staying.length === mergers.length;
  for (const target of chooseTargets(staying, shardCount)) {
    const { shard } = target;
    const owner = nextOwner(mergers, target, loads);
    const standbys = nextStandbys(mergers, target, owner);
    if (owner) shares.get(owner)!.owned.push(shard);
    for (const merger of standbys) shares.get(merger)!.standbys.push(shard);
    shares.get(target.owner)!.targetOwned.push(shard);
    for (const merger of target.standbys) shares.get(merger)!.targetStandbys.push(shard);
    isFinal &&= owner === target.owner && standbys.every(({ warm }) => warm.has(shard));
  }
  return Array.from(shares.values(), (share) => ({ ...share, isFinal }));
}

/** The only merger that claims the shard, unless that merger is draining it. */
function activeOwner(mergers: readonly Candidate[], shard: number): Candidate | undefined {
  const [claimant, rival] = mergers.filter(({ owned }) => owned.has(shard));
  return !rival && claimant?.former.has(shard) ? claimant : undefined;
}

function nextOwner(mergers: readonly Candidate[], target: Target, loads: Loads): Candidate | undefined {
  const { shard } = target;
  const warm = mergers.filter((merger) => !merger.isLeaving && merger.warm.has(shard));
  if (!mergers.some(({ owned }) => owned.has(shard))) {
    const heir =
      cheapest(warm, (merger) => [Number(merger !== target.owner), loads.of(merger)]) ??
      // An owner whose session ran out still has the mirror, which a cold target may not.
      mergers.find(({ former, isLeaving }) => !isLeaving && former.has(shard)) ??
      target.owner;
    loads.add(heir);
    return heir;
  }
  const owner = activeOwner(mergers, shard);
  // An owner that is leaving has little time, so it doesn't wait for the target if another merger is warm.
  const mustMove = owner?.isLeaving ? warm.length > 0 : owner !== target.owner && warm.includes(target.owner);
  return mustMove ? undefined : owner;
}

function nextStandbys(
  mergers: readonly Candidate[],
  target: Target,
  owner: Candidate | undefined,
): Candidate[] {
  const isWarm = ({ warm }: Candidate): boolean => warm.has(target.shard);
  const wanted = [target.owner, ...target.standbys].filter((merger) => merger !== owner);
  // A warm standby is given up only once its replacement is warm, and never while the shard has no owner.
  const missing = owner ? target.standbys.size - wanted.filter(isWarm).length : Infinity;
  const spare = mergers
    .filter((merger) => isWarm(merger) && merger !== owner && !wanted.includes(merger))
    .sort((a, b) => Number(a.isLeaving) - Number(b.isLeaving));
  return [...wanted, ...spare.slice(0, Math.max(0, missing))];
}
