// Redis keys under races and crashes, standalone and on real Kafka.
import {
  apiAt,
  describeWith,
  processesPerTest,
  sharedKafka,
  tempDir,
  uniqueName,
  until,
} from "../support/index.ts";
import { connectOnce, pipeline, redisPortOf, WITH_REDIS } from "./redis-clients.ts";

const start = processesPerTest();
const range = (count) => Array.from({ length: count }, (_, index) => index);
const onKafka = () => ({ kafka: { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 4 } });
const shardsOf = async (server) => (await apiAt(server.url).status()).shards;
const served = (server) =>
  until(async () => (await shardsOf(server)).every(({ offset }) => offset !== undefined), "every shard");

/** Writes until every shard has checkpointed all that it holds now. Long names make for large deltas. */
async function checkpoint(server) {
  const before = await shardsOf(server);
  const filler = range(320).map((index) => ["PFADD", `${index % 32}`.padEnd(60_000)]);
  await until(async () => {
    await pipeline(redisPortOf(server), filler);
    const after = await shardsOf(server);
    return after.every(({ checkpointOffset }, shard) => checkpointOffset > before[shard].offset);
  }, "a checkpoint of every shard");
}

/**
 * Uses three sets of keys: created and changed before the checkpoint, created before and changed after it, and created
 * and changed after it.
 */
async function expectKeysToSurvive(server, crash, withCheckpoint) {
  const run = (sets, commands) =>
    pipeline(
      redisPortOf(server),
      sets.flatMap((set) => commands.map((command) => command.replaceAll("@", `${set}:`))),
    );
  const names = ["deleted", "remade", "expired", "reborn", "expiring", "rescued", "extended"];
  const make = (...sets) =>
    run(sets, [...names.map((name) => `PFADD @${name} a b c`), "BF.MADD @filter a b"]);
  async function change(...sets) {
    const replies = await run(sets, [
      "DEL @deleted @remade @filter",
      "PFADD @remade d",
      "BF.ADD @filter c",
      "EXPIREAT @expiring 4000000000",
      "PEXPIRE @expired 1",
      "PEXPIRE @reborn 1",
      // A replay that used its own clock would find these two keys expired, and lose them.
      "PEXPIRE @rescued 1500",
      "PERSIST @rescued",
      "PEXPIRE @extended 1500",
      "EXPIRE @extended 1000",
      "PFADD @witness",
      "PEXPIRE @witness 1500",
    ]);
    expect(replies).toEqual(sets.flatMap(() => [":3", ...Array(11).fill(":1")]));
    await until(async () => (await run(sets, ["EXISTS @reborn"])).every((reply) => reply === ":0"), "expiry");
    await run(sets, ["PFADD @reborn d e"]);
  }

  await make("early", "across");
  await change("early");
  if (withCheckpoint) await checkpoint(server);
  await make("late");
  await change("across", "late");
  await until(async () => (await run(["late"], ["EXISTS @witness"]))[0] === ":0", "the short times to pass");
  for (const { checkpointOffset, offset } of await shardsOf(server)) {
    expect(checkpointOffset > 0).toBe(withCheckpoint);
    expect(checkpointOffset).toBeLessThan(offset);
  }

  server = await crash();
  await served(server);
  for (const set of ["early", "across", "late"]) {
    expect(
      await run(
        [set],
        names.map((name) => `PFCOUNT @${name}`),
      ),
    ).toEqual([0, 1, 0, 2, 3, 3, 3].map((n) => `:${n}`));
    const times = ["TTL @deleted", "TTL @reborn", "EXPIRETIME @expiring", "TTL @rescued", "TTL @extended"];
    expect(await run([set], times)).toEqual([
      ":-2",
      ":-1",
      ":4000000000",
      ":-1",
      expect.stringMatching(/^:9\d\d$/),
    ]);
    const filter = ["BF.CARD @filter", "BF.ADD @filter c", "BF.ADD @filter a"];
    expect(await run([set], filter)).toEqual([":1", ":0", ":1"]);
  }
}

/** Runs the scenario with and without a checkpoint. The two run concurrently, since both mostly wait. */
const bothWays = (scenario) => Promise.all([scenario(false), scenario(true)]);

test("standalone, DEL and EXPIRE survive kill -9, with and without a checkpoint", () =>
  bothWays(async (withCheckpoint) => {
    const options = { config: {}, dataDir: tempDir(), args: WITH_REDIS };
    const server = await start("serve", options);
    await expectKeysToSurvive(
      server,
      () => server.kill().then(() => start("serve", options)),
      withCheckpoint,
    );
  }));

describeWith(["kafka"], "on Kafka", () => {
  test("DEL and EXPIRE survive kill -9 and the loss of the merger's disk, with and without a checkpoint", () =>
    bothWays(async (withCheckpoint) => {
      const config = onKafka();
      const [merger, query] = await Promise.all([
        start("merger", { config }),
        start("query", { config, args: WITH_REDIS }),
      ]);
      await served(query);
      async function crash() {
        await merger.kill();
        const [reply] = await pipeline(redisPortOf(query), ["BF.EXISTS late:filter c"]);
        expect(reply).toMatch(/^-TRYAGAIN /);
        await start("merger", { config });
        return query;
      }
      await expectKeysToSurvive(query, crash, withCheckpoint);
    }));

  test("through two query processes, one racer wins each item, a write is seen at once, and pipelines share commits", async () => {
    const config = onKafka();
    const [, ...queries] = await Promise.all([
      start("merger", { config }),
      ...range(2).map(() => start("query", { config, args: WITH_REDIS })),
    ]);
    await Promise.all(queries.map(served));
    const clients = range(16).map((index) => connectOnce(queries[index % 2]));

    for (const item of range(100)) {
      const replies = await Promise.all(
        clients.map((client) => client.call("BF.ADD", `race:${item % 8}`, item)),
      );
      expect(replies.filter(Number)).toHaveLength(1);
    }
    for (const item of range(50)) {
      await clients[item % 2].pfadd("visible", item);
      expect(await clients[1 - (item % 2)].pfcount("visible")).toBe(item + 1);
    }

    const offsets = async () => (await shardsOf(queries[0])).map(({ offset }) => offset);
    const before = await offsets();
    const keys = range(40).map((index) => `piped:${index}`);
    const writes = range(1000).map((item) => ["PFADD", keys[item % 40], item]);
    const replies = await pipeline(redisPortOf(queries[0]), [
      ...writes,
      ["PFMERGE", "all", ...keys],
      "PFCOUNT all",
    ]);
    expect(replies.slice(-2)).toEqual(["+OK", ":1000"]);
    for (const [shard, offset] of (await offsets()).entries()) {
      expect(offset - before[shard]).toBeGreaterThan(0);
      expect(offset - before[shard]).toBeLessThan(5);
    }
  });
});
