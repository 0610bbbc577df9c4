import { jest } from "@jest/globals";
import { aborted } from "@sketchd/async";
import { describeWith, uniqueName, until } from "../support/index.ts";
import { cleanUps, connect } from "./fixtures.ts";

const SHARDS = [0, 1, 2, 3];
/** How long a write is retried while its shard has no owner. */
const WRITE_RETRY_MS = 2000;

describeWith(["kafka"], "the mergers' group", () => {
  const atEnd = cleanUps();
  let prefix: string;
  beforeEach(() => void (prefix = uniqueName("mergers")));

  /** A merger whose standbys are warm at once, or with `isCold` only after `warmUp`. */
  async function merger(url: string, { isCold = false, ...settings } = {}) {
    const kafka = await connect({ prefix, shards: SHARDS.length, ...settings });
    const [group, stopping] = [kafka.shardOwnership(url), new AbortController()];
    const [owned, standbys] = [new Set<number>(), new Map()];
    const [gainedAt, releasedAt, promoted] = [new Map(), new Map(), []];
    const running = group.run(
      async ({ partition, signal }) => {
        if (standbys.get(partition)?.signal.aborted === false) promoted.push(partition);
        owned.add(partition);
        gainedAt.set(partition, performance.now());
        await aborted(signal);
        owned.delete(partition);
        releasedAt.set(partition, performance.now());
      },
      stopping.signal,
      async (lease) => {
        standbys.set(lease.partition, lease);
        lease.setWarm(!isCold);
        await aborted(lease.signal);
        standbys.delete(lease.partition);
      },
    );
    const stop = () => (stopping.abort(), running);
    atEnd(() => stop().finally(kafka.close));
    const warmUp = () => standbys.forEach((lease) => lease.setWarm(true));
    const locate = async () => {
      const located = await kafka.owners.locate();
      return SHARDS.map((shard) => `${located.get(shard)?.owner}:${located.get(shard)?.standbys.join("")}`);
    };
    return {
      group,
      lines: kafka.lines,
      owned,
      standbys,
      gainedAt,
      releasedAt,
      promoted,
      warmUp,
      locate,
      stop,
    };
  }

  const settled = (...mergers) =>
    until(() => mergers.every(({ group }) => group.isSettled()), "their shares");

  test("without standbys, a shard moves once its target is warm, at a join and at a hand-over", async () => {
    const a = await merger("a");
    await settled(a);
    const b = await merger("b", { isCold: true });
    await until(async () => (await a.locate()).join() === "a:,a:,a:b,a:b", "two temporary standbys");
    await until(() => b.standbys.size === 2, "the standbys to start");
    expect([a.owned.size, b.group.isSettled()]).toEqual([4, false]);
    b.warmUp();
    await settled(b);
    expect([[...a.owned], b.promoted, b.standbys.size]).toEqual([[0, 1], [2, 3], 0]);

    let isOver = false;
    const handing = a.group.handOver(() => {}).then(() => (isOver = true));
    await until(() => b.standbys.size === 2, "standbys of the leaver's shards");
    expect([a.owned.size, isOver, a.group.isSettled()]).toEqual([2, false, false]);
    b.warmUp();
    await handing;
    await until(() => b.owned.size === 4, "all shards");
    expect([a.owned.size, a.lines.warn]).toEqual([0, []]);
    const gaps = SHARDS.map((shard) => b.gainedAt.get(shard) - a.releasedAt.get(shard));
    expect(Math.min(...gaps)).toBeGreaterThan(0);
    // At one heartbeat a second, the target would learn of the last rebalance only after that second.
    expect(Math.max(...gaps)).toBeLessThan(WRITE_RETRY_MS / 3);
  });

  test("standbys are in another rack and take over, and mergers that stop together don't wait", async () => {
    const racks = { a: "east", b: "east", c: "west" };
    const [a, b, c] = await Promise.all(
      Object.entries(racks).map(([url, rack]) => merger(url, { rack, standbys: 1 })),
    );
    const isPlaced = async () => (await a.locate()).every((each) => /^([ab]:c|c:[ab])$/.test(each));
    await until(async () => [a, b, c].every(({ group }) => group.isSettled()) && isPlaced(), "the placement");

    const orphans = [...c.owned];
    a.promoted.length = b.promoted.length = 0;
    await c.stop();
    await until(() => orphans.every((shard) => [...a.promoted, ...b.promoted].includes(shard)), "promotions");

    await Promise.all([a, b].map(({ group }) => group.handOver(() => {})));
    expect([...a.lines.warn, ...b.lines.warn]).toEqual([]);
  });

  test("a standby that never gets warm is a stall, and in the end no longer holds back readiness", async () => {
    const a = await merger("a");
    await settled(a);
    const b = await merger("b", { isCold: true });
    await until(() => b.standbys.size === 2, "two standbys");
    expect(b.group.isSettled()).toBe(false);

    const now = performance.now.bind(performance);
    const clock = jest.spyOn(performance, "now").mockImplementation(() => now() + 601_000);
    atEnd(() => clock.mockRestore());
    await until(
      () => b.lines.warn.some((line) => line.includes("standby of shard 2 is not warm")),
      "a stall",
    );
    await settled(b);
    expect(b.owned.size).toBe(0);

    // Nor does it hold back a stop.
    const deadline = new AbortController();
    const timeout = jest.spyOn(AbortSignal, "timeout").mockReturnValueOnce(deadline.signal);
    atEnd(() => timeout.mockRestore());
    await until(() => a.owned.size === 4, "the owner to rejoin");
    const handing = a.group.handOver(() => {});
    await until(() => b.standbys.size === 4, "standbys of all shards");
    deadline.abort();
    await handing;
    expect([a.owned.size, a.lines.warn.at(-1)]).toEqual([4, "stopping before the shards are handed over"]);
  });
});
