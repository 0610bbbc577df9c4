// Tests of regions that need no link to be cut. The regions share a broker, each under its own prefix.
import { decodeDelta } from "@sketchd/core";
import {
  apiAt,
  configFile,
  describeWith,
  runSketchd,
  sharedKafka,
  uniqueName,
  until,
  withScope,
} from "../support/index.ts";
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

/** For each delta that has cells: the region that it was copied from, or "". */
async function originsOfDeltas({ topics, deltas }: Region): Promise<string[]> {
  const ends = await topics().admin.fetchTopicOffsets(deltas);
  const consumer = topics().kafka.consumer({ groupId: uniqueName("reader"), maxWaitTimeInMs: 100 });
  const [origins, read] = [[], []];
  await consumer.subscribe({ topic: deltas, fromBeginning: true });
  await consumer.run({
    async eachMessage({ partition, message }) {
      const { peer, sketches } = decodeDelta(message.value, "a delta");
      if (sketches.some(({ cells }) => cells.length > 0)) origins.push(peer);
      read[partition] = Number(message.offset) + 1;
    },
  });
  await until(() => ends.every(({ partition, high }) => read[partition] >= Number(high)), "all the deltas");
  await consumer.disconnect();
  return origins;
}

describeWith(["kafka"], "regions", () => {
  async function twoRegions(scope) {
    const world = await createWorld(scope);
    const [eu, us] = await Promise.all(["eu", "us"].map((name) => world.region(name, sharedKafka())));
    join(eu, us);
    return { world, eu, us };
  }

  test.concurrent(
    "a posted event is copied once and never back, and answers show each peer's freshness",
    () =>
      withScope(async (scope) => {
        const { world, eu, us } = await twoRegions(scope);
        await Promise.all([eu.serve(), us.serve()]);
        await Promise.all([eu.caughtUp(us), us.caughtUp(eu)]);
        await eu.post(clicks(0, 1));
        // If a copy were copied back, it would be logged before the watermark that ends each of these waits.
        await us.caughtUp(eu);
        await eu.caughtUp(us);
        await world.expectEverythingIn(eu, us);
        const [own, copied] = await Promise.all([eu, us].map(originsOfDeltas));
        expect(new Set(own)).toEqual(new Set([""]));
        expect(copied).toEqual(own.map(() => "eu"));

        const peers = { eu: expect.stringMatching(/^\d{4}-.*Z$/) };
        expect(await us.api.count("visitors")).toMatchObject({ count: 1, peers });
        const exported = await fetch(`${us.server.url}/v1/sketches/visitors/export?format=redis`);
        expect(JSON.parse(exported.headers.get("sketchd-peers"))).toEqual(peers);
        expect((await runSketchd(["count", "visitors", "--url", us.server.url])).stdout).toMatch(
          /region eu as of \d/,
        );
        expect((await us.api.status()).sketches.visitors.added).toBe(0);
        expect(await Promise.all([eu.server.stop(), us.server.stop()])).toEqual([0, 0]);
      }),
  );

  test.concurrent("replicators share the shards, and kill -9 of one under load loses nothing", () =>
    withScope(async (scope) => {
      const { world, eu, us } = await twoRegions(scope);
      const roles = ["replicator", "query", "worker", "merger"];
      const [[first, query]] = await Promise.all([Promise.all(roles.map(eu.startRole)), us.serve()]);
      eu.api = apiAt(query.url);
      await eu.caughtUp(us);

      let next = 0;
      const stopLoad = repeat(() => us.send(clicks(next, (next += 200))), 100);
      const stopChecking = checkWatermarks(eu, us);
      const second = await eu.startRole("replicator");
      await until(() => second.logs.some(({ msg }) => /^Assigned .*\d/.test(msg)), "a shard to move");
      await first.kill();
      await eu.caughtUp(us);
      await stopLoad();
      await eu.caughtUp(us);
      await stopChecking();
      await world.expectEverythingIn(eu);
      expect(second.logs.filter(({ msg }) => msg === "copying the peer's state")).toEqual([]);
    }),
  );

  test.concurrent("a sketch that is added later, here or there, gets all that the peer had of it", () =>
    withScope(async (scope) => {
      const { eu, us } = await twoRegions(scope);
      const users = { source: "clicks", type: "bloom", key: "user" };
      const ids = { source: "clicks", type: "hll", key: "id" };
      us.config.sketches = { ...SKETCHES, users };
      eu.config.sketches = { ...SKETCHES, ids };
      await Promise.all([eu.serve(), us.serve(), eu.send(clicks(0, 100)), us.send(clicks(100, 200))]);
      const lacking = async (region, peer, name) =>
        (await region.api.status()).peers[peer.name].problems.some((problem) =>
          problem.includes(`"${name}"`),
        );
      await until(
        async () => (await lacking(eu, us, "ids")) && lacking(us, eu, "users"),
        "the missing sketches",
      );
      await until(async () => (await eu.api.count("visitors")).count === 200, "the shared sketch");
      expect(await eu.api.count("ids")).toMatchObject({ count: 100, peers: { us: null } });

      // us keeps running, and has to notice the new sketch by itself.
      eu.config.sketches = { ...SKETCHES, ids, users };
      await eu.serve();
      await us.caughtUp(eu);
      us.config.sketches = eu.config.sketches;
      await us.serve();
      await Promise.all([eu.caughtUp(us), us.caughtUp(eu)]);
      const everyone = clicks(0, 200).map(({ user }) => user);
      for (const { api } of [eu, us]) {
        expect(await found(api, "users", everyone)).toEqual(everyone);
        expect((await api.count("ids")).count).toBe(200);
        expect(Object.values((await api.status()).peers)).toEqual([
          { asOf: expect.any(String), problems: [] },
        ]);
      }
    }),
  );

  test.concurrent(
    "what a peer with a shorter retain has dropped is a gap, and a peer that is down fails maxLag",
    () =>
      withScope(async (scope) => {
        const { eu, us } = await twoRegions(scope);
        const retaining = (retain) => ({
          ids: { source: "clicks", type: "hll", key: "id", window: "1h", retain },
        });
        [eu.config.sketches, us.config.sketches] = [retaining("7d"), retaining("2h")];
        const hourly = (first) =>
          Array.from({ length: 24 }, (_, hour) => ({ id: first + hour, ts: Date.now() - hour * 3_600_000 }));
        await Promise.all([eu.send(hourly(0)), us.send(hourly(100)), eu.serve(), us.serve()]);
        // Meanwhile us expires the old windows that it has copied, and must still report its gap.
        await us.caughtUp(eu);
        await eu.caughtUp(us);
        await expect(eu.api.count("ids", "from=-30h")).rejects.toThrow(/incomplete.*region us/);
        const { gaps } = await eu.api.count("ids", "from=-30h&partial=true");
        expect(gaps).toMatchObject([{ from: null, cause: "peer_retention", region: "us" }]);
        expect(await eu.api.count("ids", "from=-30m")).toMatchObject({ complete: true });

        // Once the peer retains as long, the gap remains, but its cause becomes expiry under the earlier retain.
        us.config.sketches = retaining("7d");
        await us.serve();
        await eu.caughtUp(us);
        expect(await eu.api.count("ids")).toMatchObject({
          complete: false,
          gaps: [{ cause: "expired", region: "us" }],
        });

        // A gap that is accepted here doesn't come back, though the peer keeps reporting it.
        await eu.api.accept("ids");
        await eu.caughtUp(us);
        expect(await eu.api.count("ids", "from=-30h")).toMatchObject({ complete: true });

        await us.server.stop();
        await us.send(hourly(200));
        const refusal = await until(
          () =>
            eu.api.count("ids", "maxLag=3s").then(
              () => undefined,
              (error) => error,
            ),
          "a refusal",
        );
        expect(refusal).toMatchObject({ status: 503, message: expect.stringContaining("region us") });
        expect(await eu.api.count("ids", "maxLag=1m&maxPeerLag=any")).toMatchObject({ complete: true });
        await until(
          async () => (await eu.api.status()).peers.us.problems.length > 0,
          "status to name the peer",
        );
      }),
  );

  test.concurrent("windows that a peer had expired before its state was copied are a gap", () =>
    withScope(async (scope) => {
      const { eu, us } = await twoRegions(scope);
      const retaining = (retain) => ({
        ids: { source: "clicks", type: "hll", key: "id", window: "1s", retain },
      });
      [eu.config.sketches, us.config.sketches] = [retaining("1h"), retaining("3s")];
      await us.serve();
      await us.api.caughtUp();
      const sentAt = Date.now();
      await us.post([{ id: 1, ts: sentAt }]);
      const memory = async () =>
        (await us.api.status()).shards.reduce((sum, each) => sum + each.memoryBytes, 0);
      await until(async () => (await memory()) === 0, "the window to expire");
      await us.trim();
      await eu.serve();
      await eu.caughtUp(us);
      const answer = await eu.api.count("ids", "from=-10m&partial=true");
      expect(answer).toMatchObject({
        count: 0,
        complete: false,
        gaps: [{ cause: "peer_retention", region: "us" }],
      });
      expect(Date.parse(answer.gaps[0].to)).toBeGreaterThan(sentAt);
    }),
  );

  test.concurrent("a region whose deltas topic is recreated copies its peer's state again", () =>
    withScope(async (scope) => {
      const { world, eu, us } = await twoRegions(scope);
      await Promise.all([eu.serve(), us.serve()]);
      await eu.caughtUp(us);
      await us.send(clicks(0, 500));
      await eu.caughtUp(us);
      await eu.server.stop();
      await eu.topics().remove(eu.deltas);
      await eu.serve();
      await eu.caughtUp(us);
      await world.expectEverythingIn(eu);
    }),
  );

  test.concurrent("each mismatch is reported by name, and what does match is still copied", () =>
    withScope(async (scope) => {
      const { world, eu, us } = await twoRegions(scope);
      const [wide, other] = await Promise.all(
        ["wide", "other"].map((name) => world.region(name, sharedKafka())),
      );
      us.config.sketches = { ...SKETCHES, visitors: { ...SKETCHES.visitors, precision: 12 } };
      wide.config.kafka.shards = 3;
      const nowhere = { ...sharedKafka(), prefix: uniqueName("unused") };
      eu.config.peers = { us: us.address, wide: wide.address, misnamed: other.address, nowhere };
      await Promise.all([us, wide, other].map((region, at) => region.send(clicks(at, at + 1))));
      await Promise.all([us, wide, other].map((region) => region.serve()));
      await eu.serve();

      const named = {
        us: /"visitors".*precision/,
        wide: /3 shards/,
        misnamed: /"other"/,
        nowhere: new RegExp(nowhere.prefix),
      };
      for (const [name, pattern] of Object.entries(named)) {
        const problems = async () => (await eu.api.status()).peers[name].problems;
        await until(async () => pattern.test(await problems()), `${name} to have the problem ${pattern}`);
        const logged = {
          msg: "cannot copy from the peer",
          peer: name,
          problem: expect.stringMatching(pattern),
        };
        expect(eu.server.logs).toContainEqual(expect.objectContaining(logged));
      }
      expect((await runSketchd(["status", "--url", eu.server.url])).stdout).toMatch(/peer wide: .*3 shards/);

      const now = Date.now();
      const lookUp = () => eu.api.contains("seen", [0, 1, 2]);
      await us.caughtUp();
      await until(async () => Date.parse((await lookUp()).peers.us) > now, "the sketch that matches");
      expect(await lookUp()).toMatchObject({
        present: [true, false, false],
        peers: { wide: null, misnamed: null },
      });
      expect(await eu.api.count("visitors")).toMatchObject({ count: 0, peers: { us: null } });

      const refusal = (config) => runSketchd(["query", "--port", "0", "--config", configFile(config)]);
      expect(await refusal({ ...eu.config, peers: { eu: us.address } })).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("peers.eu"),
      });
      expect(await refusal({ ...eu.config, region: "europe" })).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('of region "eu", not "europe"'),
      });
    }),
  );
});
