import { partitionKey, type SourceLease } from "@sketchd/core";
import { describeWith, uniqueName, until } from "../support/index.ts";
import { cleanUps, connect, member } from "./fixtures.ts";

describeWith(["kafka"], "a consumer group", () => {
  const atEnd = cleanUps();

  async function processes(count: number) {
    const settings = { prefix: uniqueName("group"), shards: 4 };
    const all = await Promise.all(Array.from({ length: count }, () => connect(settings)));
    atEnd(() => Promise.all(all.map((kafka) => kafka.close())));
    return all;
  }

  test("moves a partition only once its work has returned, and leaves the others alone", async () => {
    const [one, two] = await processes(2);
    const source = (kafka: typeof one) => kafka.source("events", `${kafka.prefix}-deltas`);
    const draining: SourceLease[] = [];
    let mayFinish = false;
    const first = member(source(one), async (lease) => {
      draining.push(lease);
      await until(() => mayFinish, "permission to finish");
    });
    await until(() => first.working().length === 4, "all partitions");

    // Commits and confirmations must survive both rebalances.
    let rebalancing = true;
    const kept = first.leases.find(({ partition }) => partition === 0)!;
    const steady = (async () => {
      for (let offset = 0; rebalancing; offset++)
        await Promise.all([kept.commit(offset, "m"), kept.confirm()]);
    })();

    const second = member(source(two));
    await until(() => draining.length === 2, "two partitions to be revoked");
    await Promise.all(draining.map((lease) => lease.commit(5, "last")));
    await Promise.all(draining.map((lease) => lease.confirm()));
    expect(first.leases.map((lease) => lease.held())).toEqual([true, true, true, true]);
    expect(second.leases).toEqual([]);

    mayFinish = true;
    await until(() => second.working().length === 2, "the hand-over");
    rebalancing = false;
    await steady;
    expect([first.working(), second.working(), first.leases.length]).toEqual([[0, 1], [2, 3], 4]);
    expect(draining.map((lease) => lease.held())).toEqual([false, false]);
    await expect(draining[0].commit(6, "late")).rejects.toMatchObject({ code: "unavailable" });
    await expect(draining[0].confirm()).rejects.toMatchObject({ code: "unavailable" });
    expect((await source(two).committed()).get(partitionKey(draining[0])).metadata).toBe("last");

    await first.stop();
    await until(() => second.working().length === 4, "the rest");
    expect(second.leases).toHaveLength(4);
    await second.stop();
  });

  test("keeps its leases and its map through a rebalance that waits for a dead member", async () => {
    const [one, two, three, query] = await processes(4);
    const locate = async () =>
      [...(await query.owners.locate())]
        .sort()
        .map(([, { owner }]) => owner)
        .join("");
    expect(await locate()).toBe("");

    const survivor = member(one.shardOwnership("a"));
    await until(() => survivor.working().length === 4, "all shards");
    const doomed = member(two.shardOwnership("b"));
    await until(async () => (await locate()) === "aabb", "two owners");

    // With its connections closed, the member can't send LeaveGroup.
    await two.close();
    await expect(doomed.running).rejects.toMatchObject({ code: "unavailable" });
    const kept = survivor.leases.filter(({ signal }) => !signal.aborted);
    const newcomer = member(three.shardOwnership("c"));
    const seen = new Set<string>();
    await until(async () => {
      seen.add(`${await locate()} ${kept.map((lease) => lease.held())}`);
      return seen.has("aacc true,true");
    }, "the dead member's shards to move");
    // Kafka may list the group without the dead member for a moment before the rebalance ends.
    seen.delete("aa true,true");
    expect([...seen]).toEqual(["aabb true,true", "aacc true,true"]);
    await Promise.all([survivor.stop(), newcomer.stop()]);
  });
});
