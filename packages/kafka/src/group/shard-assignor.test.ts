import fc from "fast-check";
import { SESSION_TIMEOUT_MS } from "./session.ts";
import { assignShards } from "./shard-assignor.ts";

const SEEDED = { seed: 19, numRuns: 150 };
const upTo = (count: number) => [...Array(count).keys()];
const spread = (counts: number[]) => Math.max(...counts) - Math.min(...counts);
const only = (set: Set<number>, keep: (shard: number) => boolean) => new Set([...set].filter(keep));

/** Mergers that follow the protocol. Every rebalance checks the rules that must hold at all times. */
class Group {
  mergers = [];
  /** How often a shard has been given to a merger, and how often a standby has been started. */
  moves = 0;
  restores = 0;
  rebalances = 0;
  shards: number;
  standbyCount: number;

  constructor(shards: number, standbyCount: number, racks: string[] = []) {
    [this.shards, this.standbyCount] = [shards, standbyCount];
    for (const rack of racks) this.join(rack);
    if (racks.length > 0) this.settle();
    this.moves = this.restores = this.rebalances = 0;
  }

  join(rack = "") {
    const sets = ["owned", "former", "standbys", "warm", "targetOwned", "targetStandbys"];
    const merger = { rack, standbyCount: this.standbyCount, isLeaving: false, isBroken: false };
    this.mergers.push(Object.assign(merger, Object.fromEntries(sets.map((name) => [name, new Set()]))));
    return this.mergers.at(-1);
  }

  crash(merger) {
    this.mergers = this.mergers.filter((other) => other !== merger);
  }

  ownerOf = (shard: number) => this.mergers.find(({ owned }) => owned.has(shard));
  standbysOf = (shard: number) => this.mergers.filter(({ standbys }) => standbys.has(shard));

  /** `order` turns the members round, as a change of the group's leader might. */
  rebalance(order = 0) {
    const at = order % Math.max(1, this.mergers.length);
    const mergers = [...this.mergers.slice(at), ...this.mergers.slice(0, at)];
    const shares = assignShards(mergers, this.shards);
    expect(upTo(this.shards).flatMap((shard) => this.#violations(shard, mergers, shares))).toEqual([]);
    this.rebalances++;
    shares.forEach((share, index) => {
      const merger = mergers[index];
      this.moves += share.owned.filter((shard) => !merger.owned.has(shard)).length;
      this.restores += share.standbys.filter(
        (one) => !merger.standbys.has(one) && !merger.owned.has(one),
      ).length;
      merger.owned = new Set([...merger.owned, ...share.owned]);
      merger.former = new Set(share.owned);
      merger.standbys = new Set(share.standbys);
      merger.warm = only(merger.warm, (shard) => merger.standbys.has(shard));
      merger.targetOwned = new Set(share.targetOwned);
      merger.targetStandbys = new Set(share.targetStandbys);
      if (merger.isLeaving && (merger.owned.size === 0 || !share.hasSuccessor)) this.crash(merger);
    });
    return shares;
  }

  #violations(shard: number, mergers, shares) {
    const given = mergers.filter((_, index) => shares[index].owned.includes(shard));
    const following = mergers.filter((_, index) => shares[index].standbys.includes(shard));
    const [next, current] = [given[0], this.ownerOf(shard)];
    const staying = mergers.filter(({ isLeaving }) => !isLeaving);
    const warm = staying.filter((merger) => merger.warm.has(shard));
    const warmKept = following.filter((merger) => merger.warm.has(shard)).length;
    const warmBefore = mergers.filter((merger) => merger !== next && merger.warm.has(shard)).length;
    const rules = {
      "has two owners": given.length > 1,
      "is taken while another works on it": next && current && next !== current,
      "is followed by its owner": following.includes(next),
      "is revoked with no warm successor": current?.former.has(shard) && !next && warm.length === 0,
      "passes over a warm standby": !current && warm.length > 0 && !warm.includes(next),
      "is left without an owner": !current && staying.length > 0 && !staying.includes(next),
      "loses a warm standby that it needs":
        warmKept < Math.min(warmBefore, this.standbyCount, staying.length - 1),
    };
    return Object.keys(rules).flatMap((rule) => (rules[rule] ? `shard ${shard} ${rule}` : []));
  }

  /** Finishes the drains and restores of the shards that `isDone` picks. */
  work(isDone = (_shard: number) => true) {
    for (const merger of this.mergers) {
      merger.owned = only(merger.owned, (shard) => merger.former.has(shard) || !isDone(shard));
      const catchesUp = (shard) => isDone(shard) && !merger.isBroken && !merger.owned.has(shard);
      merger.warm = only(merger.standbys, (shard) => merger.warm.has(shard) || catchesUp(shard));
    }
  }

  state() {
    return JSON.stringify(this.mergers, (_, value) => (value instanceof Set ? [...value].sort() : value));
  }

  /** Rebalances until nothing changes, and returns the last shares. */
  settle() {
    for (let round = 0; round < 10; round++) {
      const before = this.state();
      this.work();
      const shares = this.rebalance(round);
      if (this.state() === before) return shares;
    }
    throw new Error("the assignment does not converge");
  }
}

const settings = fc.record({ shards: fc.integer({ min: 1, max: 24 }), standbys: fc.nat(3) });
const steps = fc.array(
  fc.record({
    event: fc.constantFrom("join", "join", "leave", "crash", "expire", "cool", "none", "none"),
    who: fc.nat(100),
    done: fc.nat(2 ** 24 - 1),
  }),
  { maxLength: 25, size: "max" },
);

/** Makes each change before the last one's moves have finished, and then lets the group settle. */
function afterChurn({ shards, standbys }, history, racks: string[]) {
  const group = new Group(shards, standbys, [racks[0]]);
  for (const { event, who, done } of history) {
    const merger = group.mergers[who % group.mergers.length];
    if (event === "join" || !merger) group.join(racks[who % racks.length]);
    else if (event === "leave") merger.isLeaving = true;
    else if (event === "crash") group.crash(merger);
    else if (event === "expire") merger.owned = new Set();
    else if (event === "cool") merger.warm = new Set();
    group.rebalance(who);
    group.work((shard) => ((done >> shard) & 1) === 1);
  }
  if (group.mergers.every(({ isLeaving }) => isLeaving)) group.join(racks[0]);
  const shares = group.settle();
  expect(shares.map(({ isFinal }) => isFinal)).not.toContain(false);
  expect(group.mergers.flatMap(({ owned }) => [...owned]).sort((a, b) => a - b)).toEqual(upTo(shards));
  expect(spread(group.mergers.map(({ owned }) => owned.size))).toBeLessThanOrEqual(1);
  const wanted = Math.min(standbys, group.mergers.length - 1);
  expect(upTo(shards).map((shard) => group.standbysOf(shard).length)).toEqual(Array(shards).fill(wanted));
  return group;
}

const copiesOf = ({ mergers }: Group) => mergers.map(({ owned, standbys }) => owned.size + standbys.size);

test("is safe through joins, leaves and crashes, ends in balance, and stays there whoever leads", () => {
  fc.assert(
    fc.property(settings, steps, (each, history) => {
      const group = afterChurn(each, history, [""]);
      expect(spread(copiesOf(group))).toBeLessThanOrEqual(1);
      const settled = group.state();
      for (const order of upTo(group.mergers.length)) {
        group.rebalance(order);
        expect(group.state()).toBe(settled);
      }
    }),
    SEEDED,
  );
});

test("spreads each shard's copies over as many racks as there are", () => {
  const racks = fc.constantFrom(["a", "b"], ["a", "b", "c"], ["a", "a", "a", "b", ""]);
  const racksOf = (mergers) => new Set(mergers.map((merger) => merger.rack || merger)).size;
  fc.assert(
    fc.property(settings, steps, racks, (each, history, names) => {
      const group = afterChurn(each, history, names);
      for (const shard of upTo(each.shards)) {
        const holders = [group.ownerOf(shard), ...group.standbysOf(shard)];
        expect(racksOf(holders)).toBe(Math.min(holders.length, racksOf(group.mergers)));
      }
    }),
    SEEDED,
  );
});

test("racks of one size get even shares of the standbys", () => {
  expect(copiesOf(new Group(12, 1, [..."aabbcc"]))).toEqual([4, 4, 4, 4, 4, 4]);
});

const sizes = fc.integer({ min: 2, max: 7 });

test("a join moves only the newcomer's share, in few rebalances", () => {
  fc.assert(
    fc.property(settings, sizes, ({ shards, standbys }, size) => {
      const group = new Group(shards, standbys, Array(size).fill(""));
      const newcomer = group.join();
      group.settle();
      expect([group.moves, newcomer.owned.size]).toEqual(Array(2).fill(Math.floor(shards / (size + 1))));
      // A chain of moves can start a standby on another merger as well.
      expect(group.restores).toBeLessThanOrEqual(newcomer.owned.size + newcomer.standbys.size + size);
      // Three for the move, one for the standbys that former owners start, and one that finds no change.
      expect(group.rebalances).toBeLessThanOrEqual(5);
    }),
    SEEDED,
  );
});

test("without standbys, a leave moves only the leaver's shards", () => {
  fc.assert(
    fc.property(settings, sizes, fc.nat(), ({ shards }, size, who) => {
      const group = new Group(shards, 0, Array(size).fill(""));
      const leaver = Object.assign(group.mergers[who % size], { isLeaving: true });
      const count = leaver.owned.size;
      group.settle();
      expect([group.moves, group.restores, group.mergers.length]).toEqual([count, count, size - 1]);
    }),
    SEEDED,
  );
});

test("a crashed merger's shards go to their standbys at once, and evenly, also after a rolling restart", () => {
  const group = new Group(12, 1, [..."abc"]);
  for (const merger of [...group.mergers]) {
    merger.isLeaving = true;
    group.moves = 0;
    group.settle();
    group.join(merger.rack);
    group.settle();
    expect(group.moves).toBe(8);
  }
  group.crash(group.mergers[0]);
  group.rebalance();
  expect(group.mergers.map(({ owned }) => owned.size)).toEqual([6, 6]);
});

test("a merger that never gets warm takes no shard from another, and holds up no other move", () => {
  const group = new Group(12, 0, [""]);
  group.join().isBroken = true;
  group.join();
  expect(group.settle().map(({ isFinal }) => isFinal)).toEqual([false, false, false]);
  expect(group.mergers.map(({ owned }) => owned.size)).toEqual([8, 0, 4]);

  // Not even when the owner's session runs out.
  group.mergers[0].owned = new Set();
  group.settle();
  expect(group.mergers.map(({ owned }) => owned.size)).toEqual([8, 0, 4]);
});

test("the most shards spread from one merger over many in far less than the leader's session", () => {
  const group = new Group(1024, 2);
  for (const index of upTo(64)) group.join("abccc"[index % 5]);
  group.mergers[0].owned = group.mergers[0].former = new Set(upTo(1024));
  const before = process.cpuUsage();
  const shares = assignShards(group.mergers, 1024);
  expect(process.cpuUsage(before).user / 1000).toBeLessThan(SESSION_TIMEOUT_MS / 2);
  expect(spread(shares.map(({ targetOwned }) => targetOwned.length))).toBe(0);
});

test("a shard that two mergers claim goes to neither", () => {
  const group = new Group(1, 0, ["", ""]);
  for (const merger of group.mergers) merger.owned = merger.former = new Set([0]);
  expect(assignShards(group.mergers, 1).flatMap(({ owned }) => owned)).toEqual([]);
});

test("while the setting differs between mergers, the highest counts", () => {
  const group = new Group(4, 0, ["", ""]);
  group.mergers[1].standbyCount = 1;
  group.settle();
  expect(copiesOf(group)).toEqual([4, 4]);
});
