// One scenario on separate clusters, with links that are cut. Each test continues from the one before.
import { createScope, describeWith, sharedKafka, until } from "../support/index.ts";
import { type LinkedKafka, startLinkedKafka } from "../support/kafka/linked.ts";
import {
  checkWatermarks,
  clicks,
  createWorld,
  found,
  join,
  type Region,
  repeat,
  SKETCHES,
} from "./regions.ts";

const ERROR_RATE = 0.01;
const sketches = {
  ...SKETCHES,
  seen: { ...SKETCHES.seen, capacity: 2_000_000 },
  // Far too small, so that every region fills many layers.
  crowded: { ...SKETCHES.seen, capacity: 1000, errorRate: ERROR_RATE },
};

describeWith(["java", "kafka"], "regions on separate clusters", () => {
  const scope = createScope();
  let clusters: LinkedKafka[] = [];
  let world, eu: Region, us: Region, ap: Region;
  let next = 0;
  const fresh = (count) => clicks(next, (next += count));
  const sever = () => clusters.forEach((cluster) => cluster.sever());
  const heal = () => clusters.forEach((cluster) => cluster.heal());

  beforeAll(async () => {
    [world, ...clusters] = await Promise.all([
      createWorld(scope, sketches),
      startLinkedKafka(),
      startLinkedKafka(),
    ]);
    [eu, us, ap] = await Promise.all([
      world.region("eu", clusters[0]),
      world.region("us", clusters[1]),
      world.region("ap", sharedKafka()),
    ]);
    join(eu, us);
  });
  afterAll(async () => {
    await scope.close();
    await Promise.all(clusters.map((cluster) => cluster.stop()));
  });

  test("a region starts and answers while its peer is unreachable, and says so", async () => {
    sever();
    await Promise.all([eu.serve(), us.serve(), eu.send(fresh(10)), us.send(fresh(10))]);
    await eu.caughtUp();
    expect(await eu.api.count("visitors", "maxLag=1m&maxPeerLag=any")).toMatchObject({
      count: 10,
      complete: false,
      peers: { us: null },
    });
    expect((await eu.api.status()).peers).toEqual({ us: { asOf: null, problems: [expect.any(String)] } });

    heal();
    await Promise.all([eu.caughtUp(us), us.caughtUp(eu)]);
    await world.expectEverythingIn(eu, us);
    await until(async () => (await eu.api.status()).peers.us.problems.length === 0, "the problem to go");
  });

  test("overlapping streams end as a single region's do, through a cut and a silent link under load", async () => {
    const copies = [eu, us].map((region) => region.stateCopies().length);
    const stopChecking = [checkWatermarks(eu, us), checkWatermarks(us, eu)];
    const stopLoad = repeat(() => {
      const both = fresh(100);
      return Promise.all([eu, us].map((region) => region.send([...both, ...fresh(200)])));
    }, 100);

    const silence = () => clusters.forEach(({ link }) => (link.silent = true));
    try {
      for (const breakLink of [sever, silence]) {
        await Promise.all([eu.caughtUp(us), us.caughtUp(eu)]);
        breakLink();
        const cutAt = Date.now();
        await Promise.all([answersAlone(eu, us, cutAt), answersAlone(us, eu, cutAt)]);
        heal();
      }
      await Promise.all([eu.caughtUp(us), us.caughtUp(eu)]);
    } finally {
      heal();
      await stopLoad();
    }

    await Promise.all([eu.caughtUp(us), us.caughtUp(eu)]);
    for (const stop of stopChecking) await stop();
    await world.expectEverythingIn(eu, us);
    expect([eu, us].map((region) => region.stateCopies().length)).toEqual(copies);
  });

  async function answersAlone(region: Region, peer: Region, cutAt: number) {
    const [own, theirs] = [fresh(1), fresh(1)];
    await Promise.all([region.send(own), peer.send(theirs)]);
    // `asOf` must pass this write, and the time at which the peer's next watermark would have arrived.
    const due = Math.max(Date.now(), cutAt + 2500);
    const answer = await until(async () => {
      const each = await region.api.contains("seen", [own[0].id, theirs[0].id]);
      return Date.parse(each.asOf) > due && each;
    }, `${region.name} to advance alone`);
    expect(answer.present).toEqual([true, false]);
    expect(Date.parse(answer.peers[peer.name])).toBeLessThanOrEqual(cutAt);
  }

  test("a region that was away for longer than its peer keeps deltas catches up", async () => {
    const copies = eu.stateCopies().length;
    const stopChecking = checkWatermarks(eu, us);
    sever();
    // Enough to turn each shard's filter from a list of hashes into bits.
    await us.send(fresh(140_000));
    await us.trim();
    await us.send(fresh(1000));
    heal();
    await Promise.all([eu.caughtUp(us), us.caughtUp(eu)]);
    await stopChecking();
    await world.expectEverythingIn(eu, us);
    expect(eu.stateCopies().length).toBe(copies + 2);
  });

  test("a third region that joins after the deltas were trimmed gets the same", async () => {
    join(eu, us, ap);
    await Promise.all([eu.trim(), us.trim(), ap.send(fresh(20_000))]);
    // Each of the two shards has over 2 MiB of layers to copy, whether or not they are cached after the restart.
    expect(await eu.api.metric('sketchd_bloom_layer_bytes{sketch="seen"}')).toBeGreaterThan(2 * 2 ** 21);

    await ap.serve();
    const stopChecking = [checkWatermarks(ap, eu), checkWatermarks(ap, us)];
    await Promise.all([ap.caughtUp(eu, us), eu.caughtUp(us, ap), us.caughtUp(eu, ap)]);
    for (const stop of stopChecking) await stop();
    await world.expectEverythingIn(eu, us, ap);
  });

  test("the error rate holds with three regions' layers in one filter", async () => {
    await Promise.all([eu, us, ap].map((region) => region.send(fresh(10_000))));
    await Promise.all([ap.caughtUp(eu, us), eu.caughtUp(us, ap), us.caughtUp(eu, ap)]);
    const added = Array.from({ length: next }, (_, id) => id);
    const absent = Array.from({ length: 100_000 }, (_, index) => `absent-${index}`);
    for (const { api } of [eu, us, ap]) {
      expect((await found(api, "crowded", added)).length).toBe(added.length);
      const rate = (await found(api, "crowded", absent)).length / absent.length;
      // The lower bound shows that the filter is full enough to tell.
      expect(rate).toBeGreaterThan(ERROR_RATE / 10);
      expect(rate).toBeLessThan(ERROR_RATE);
    }
  });

  test("a region that is rebuilt from nothing gets its own events back, and its peers keep replicating", async () => {
    // These events are in its peers' deltas, as replicated copies, and in no checkpoint.
    await us.send(fresh(1000));
    await Promise.all([eu.caughtUp(us), ap.caughtUp(us)]);
    await us.destroy();
    await Promise.all([us.send(fresh(1000)), eu.send(fresh(1000))]);
    await us.serve();
    const stopChecking = checkWatermarks(eu, us);
    await Promise.all([us.caughtUp(eu, ap), eu.caughtUp(us, ap), ap.caughtUp(eu, us)]);
    await stopChecking();

    // Nobody can know that the lost source held nothing more, so every region has a gap until it is accepted.
    await Promise.all([us.caughtUp(eu, ap), eu.caughtUp(us, ap), ap.caughtUp(eu, us)]);
    for (const { name, api } of [eu, us, ap]) {
      const { gaps } = await api.contains("seen", [], undefined, { partial: true });
      expect(gaps).toEqual([
        expect.objectContaining({ cause: "recreated", ...(name !== "us" && { region: "us" }) }),
      ]);
      await Promise.all(["seen", "visitors"].map(api.accept));
    }
    await world.expectEverythingIn(eu, us, ap);
  });
});
