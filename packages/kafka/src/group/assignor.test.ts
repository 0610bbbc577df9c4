import { partitionKey } from "@sketchd/core";
import fc from "fast-check";
import { assign, assignTopics } from "./assignor.ts";

const SEEDED = { seed: 1, numRuns: 1000 };
const upTo = (count: number) => [...Array(count).keys()];
const ascending = (partitions: readonly number[]) => partitions.toSorted((a, b) => a - b);

/** Members whose claims don't overlap, some on partitions that no longer exist. */
const groups = fc
  .record({
    size: fc.integer({ min: 1, max: 8 }),
    count: fc.nat(30),
    owners: fc.array(fc.nat(10), { maxLength: 32, size: "max" }),
    formers: fc.array(fc.array(fc.nat(31)), { minLength: 8, maxLength: 8 }),
  })
  .map(({ size, count, owners, formers }) => ({
    count,
    members: upTo(size).map((member) => ({
      owned: upTo(owners.length).filter((partition) => owners[partition] === member),
      former: formers[member],
    })),
  }));

const nextRebalance = (shares: number[][], count: number) =>
  assign(
    shares.map((owned) => ({ owned, former: owned })),
    count,
  );

test("never gives a partition to one member while another claims it, even if claims overlap", () => {
  const partitions = fc.uniqueArray(fc.nat(12));
  const members = fc.array(fc.record({ owned: partitions, former: partitions }), { minLength: 1 });
  fc.assert(
    fc.property(members, fc.nat(12), (members: MemberPartitions[], count) => {
      const shares = assign(members, count);
      expect(new Set(shares.flat()).size).toBe(shares.flat().length);
      shares.forEach((share, index) => {
        const others = members.toSpliced(index, 1).flatMap(({ owned }) => owned);
        expect(share.filter((partition) => others.includes(partition))).toEqual([]);
      });
    }),
    SEEDED,
  );
});

test("is complete and even after a second rebalance, which takes nothing away, and then stays put", () => {
  fc.assert(
    fc.property(groups, ({ members, count }) => {
      const first = assign(members, count);
      const second = nextRebalance(first, count);
      expect(ascending(second.flat())).toEqual(upTo(count));
      const sizes = second.map((share) => share.length);
      expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThanOrEqual(1);
      first.forEach((share, index) => expect(second[index]).toEqual(expect.arrayContaining(share)));
      expect(nextRebalance(second, count)).toEqual(second.map(ascending));
    }),
    SEEDED,
  );
});

test("revokes no more than an even share requires", () => {
  fc.assert(
    fc.property(groups, ({ members, count }) => {
      const shares = assign(members, count);
      const owned = members.map((member) => member.owned.filter((partition) => partition < count));
      const revoked = owned.flatMap((own, index) => own.filter((one) => !shares[index].includes(one)));
      const even = Math.floor(count / members.length);
      const surplus = owned.map((own) => own.length - even).filter((extra) => extra > 0);
      const mayKeepOneMore = Math.min(surplus.length, count % members.length);
      expect(revoked.length).toBe(surplus.reduce((sum, extra) => sum + extra, 0) - mayKeepOneMore);
    }),
    SEEDED,
  );
});

test("gives members their former partitions back after all sessions have expired", () => {
  const formers = [[3], [4, 0], [1, 2]];
  const members = formers.map((former) => ({ owned: [], former }));
  expect(assign(members, 5)).toEqual(formers);
});

test("several topics: each partition goes to one of its subscribers, once no other member claims it", () => {
  const names = fc.subarray(["a", "b", "c"]);
  const counts = fc.record({ a: fc.integer({ min: 1, max: 9 }), b: fc.integer({ min: 1, max: 9 }) });
  fc.assert(
    fc.property(fc.array(names, { minLength: 2, maxLength: 5 }), counts, (subscriptions, sizes) => {
      const existing = Object.entries(sizes).filter(([name]) => subscriptions[0].includes(name));
      const round = (owned) =>
        assignTopics(
          owned.map((own, at) => ({ topics: subscriptions[at], owned: own, former: [] })),
          new Map(existing),
        ).map((share) => share.map(partitionKey));
      const [all] = round([[]]);
      expect(all).toHaveLength(existing.reduce((sum, [, count]) => sum + count, 0));
      const first = round(subscriptions.map((_, at) => (at === 0 ? all : [])));
      expect(first.slice(1).flat()).toEqual([]);
      const second = round(first);
      expect(second.flat().sort()).toEqual(all.sort());
      second.forEach((share, at) => share.forEach((key) => expect(subscriptions[at]).toContain(key[0])));
    }),
    { seed: 1 },
  );
});

test("each member gets some of every topic", () => {
  const member = { topics: ["busy", "quiet"], owned: [], former: [] };
  const shares = assignTopics([member, member], new Map(member.topics.map((topic) => [topic, 4])));
  expect(shares.map((share) => share.filter(({ topic }) => topic === "busy").length)).toEqual([2, 2]);
});
