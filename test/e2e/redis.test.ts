// The Redis protocol of a standalone process, through real clients and beside a real Redis.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { Hll } from "@sketchd/sketch";
import fc from "fast-check";
import { Redis } from "ioredis";
import { createClient } from "redis";
import {
  apiAt,
  describeWith,
  processesPerTest,
  runSketchd,
  startRedis,
  startSketchd,
  tempDir,
  uniqueName,
} from "../support/index.ts";
import { connectOnce, exchange, frame, pipeline, redisPortOf, WITH_REDIS } from "./redis-clients.ts";

const WRONGTYPE = "-WRONGTYPE Operation against a key holding the wrong kind of value";
const range = (from, to) => Array.from({ length: to - from }, (_, index) => `${from + index}`);

const config = {
  sources: { clicks: {} },
  sketches: {
    visitors: { source: "clicks", type: "hll", key: "user", by: ["page"], window: "1h" },
    coarse: { source: "clicks", type: "hll", key: "user", precision: 12 },
    members: { source: "clicks", type: "bitmap", key: "id", by: ["page"] },
    seen: { source: "clicks", type: "bloom", key: "user", capacity: 1000 },
    pairs: { source: "clicks", type: "bloom", key: ["user", "page"], capacity: 1000 },
    grouped: { source: "clicks", type: "bloom", key: "user", by: ["page"], capacity: 1000 },
  },
};

const start = processesPerTest();
let server, port, api;
beforeAll(async () => {
  server = await startSketchd("serve", { config, args: WITH_REDIS });
  [port, api] = [redisPortOf(server), apiAt(server.url)];
});
afterAll(() => server.kill());

/** Each row is a command, and then the lines of its reply. */
async function expectReplies(rows) {
  const commands = rows.map(([command]) => command);
  const expected = rows.flatMap(([, ...lines]) => lines);
  const matchers = expected.map((line) => (line instanceof RegExp ? expect.stringMatching(line) : line));
  expect(await pipeline(port, commands)).toEqual(matchers);
}

describeWith(["redis-server"], "beside Redis's own programs", () => {
  let redis;
  beforeAll(async () => (redis = await startRedis()));
  afterAll(() => redis.stop());

  async function cli(args, input = "") {
    const running = promisify(execFile)("redis-cli", ["-h", "127.0.0.1", "-p", `${port}`, ...args]);
    running.child.stdin.on("error", () => {}).end(input);
    return (await running).stdout.trim();
  }

  test("redis-cli adds, counts and merges", async () => {
    for (const [command, reply] of [
      ["pfadd hll1 mea", "1"],
      ["pfadd hll1 kano nana", "1"],
      ["pfadd hll1 mea", "0"],
      ["pfcount hll1", "3"],
      ["pfadd hll2 mea kano yume", "1"],
      ["pfmerge hll hll1 hll2", "OK"],
      ["pfcount hll", "4"],
      ["-3 bf.add cli mea", "(true)"],
    ]) {
      expect([command, await cli(command.split(" "))]).toEqual([command, reply]);
    }
  });

  test("redis-cli --pipe loads a stream, whose writes share commits", async () => {
    const offset = async () => (await api.status()).shards[0].offset;
    const before = await offset();
    const stream = range(0, 3000).map((item) => frame(["PFADD", "piped", item]));
    expect(await cli(["--pipe"], stream.join(""))).toContain("errors: 0, replies: 3000");
    expect(await cli(["pfcount", "piped"])).toBe("3000");
    expect((await offset()) - before).toBeLessThan(30);
  });

  test("a value moves to Redis and back with its count", async () => {
    const client = connectOnce(server);
    await Promise.all([
      client.pfadd("ours", range(0, 50_000)),
      redis.client.pfadd("theirs", range(0, 50_000)),
    ]);
    await redis.client.set("ours", await client.getBuffer("ours"));
    await client.set("theirs", await redis.client.getBuffer("theirs"));
    const count = await redis.client.pfcount("theirs");
    expect([await redis.client.pfcount("ours"), await client.pfcount("theirs")]).toEqual([count, count]);
    client.disconnect();
  });

  test("seeded sequences of commands get Redis's replies", async () => {
    await redis.client.pfadd("sparse", range(0, 20));
    await redis.client.pfadd("dense", range(0, 9000));
    const values = await Promise.all(["sparse", "dense"].map((name) => redis.client.getBuffer(name)));

    const words = (...parts) =>
      fc.tuple(...parts.map((part) => (typeof part === "string" ? fc.constant(part) : part)));
    const oneOf = fc.constantFrom;
    const key = oneOf("@a", "@b", "@c", "@\xff\r\n");
    const keys = fc.array(key, { minLength: 1, maxLength: 6 });
    const items = fc
      .tuple(fc.nat(40), oneOf(0, 1, 1, 2, 5, 300, 6000))
      .map(([from, count]) => range(from, from + count));
    // No expiry is close to the present or to another, so that no reply depends on when its command runs.
    const seconds = oneOf("1000", "2000", "0", "-5", "x", "1.5", "9223372036854775807");
    const instant = oneOf("4000000000", "4000005000", "1");
    const conditions = fc.array(oneOf("NX", "xx", "GT", "LT", "LT", "what"), { maxLength: 2 });
    const setOptions = fc.array(
      fc.oneof(
        oneOf("NX", "XX", "keepttl", "what"),
        words("EX", seconds),
        words("PX", "7000000"),
        words("EXAT", instant),
      ),
      { maxLength: 2 },
    );
    const command = fc.oneof(
      { arbitrary: words("PFADD", key, items), weight: 5 },
      { arbitrary: words("PFCOUNT", keys), weight: 2 },
      {
        arbitrary: words(oneOf("GET", "TYPE", "TTL", "PTTL", "EXPIRETIME", "PERSIST", "PFCOUNT"), key),
        weight: 5,
      },
      words("PFMERGE", keys),
      words(oneOf("DEL", "UNLINK", "EXISTS", "EXISTS"), keys),
      words("EXPIRE", key, seconds, oneOf([], "NX", "XX")),
      words("PEXPIRE", key, oneOf("3000000", "-1")),
      words("EXPIREAT", key, instant, conditions),
      words("SET", key, oneOf(...values.map((value) => value.toString("latin1"))), setOptions),
      oneOf(
        ["PFADD"],
        ["GET", "a", "b"],
        ["NOPE", "a"],
        ["PING"],
        ["ECHO", ""],
        ["SELECT", "0"],
        ["EXEC"],
        ["DISCARD"],
      ),
    );
    const script = fc.array(
      fc.oneof(
        { arbitrary: command.map((one) => [one]), weight: 10 },
        fc
          .tuple(fc.array(command, { maxLength: 4 }), oneOf("EXEC", "EXEC", "DISCARD"))
          .map(([some, end]) => [["MULTI"], ...some, [end]]),
      ),
      { minLength: 10, maxLength: 40 },
    );
    const registers = (reply) => Buffer.from(Hll.fromRedis(Buffer.from(reply.slice(1), "latin1")).encode());

    function expectAlike(ours, theirs) {
      if (theirs.startsWith("$HYLL")) return expect(registers(ours).equals(registers(theirs))).toBe(true);
      const number = /^:\d+$/.test(theirs) ? Number(theirs.slice(1)) : 0;
      if (number < 30) return expect(ours).toBe(theirs);
      // A count, within four standard errors of Redis's; or a time, within ten seconds.
      const isEpochSeconds = number > 1e9 && number < 1e10;
      const slack = number < 1e5 ? 1 + 0.033 * number : isEpochSeconds ? 10 : 10_000;
      expect(Math.abs(Number(ours.slice(1)) - number)).toBeLessThanOrEqual(slack);
    }

    await fc.assert(
      fc.asyncProperty(script, fc.boolean(), async (steps, isResp3) => {
        const prefix = uniqueName("key");
        const commands = steps.flat().map((each) => each.flat(2).map((word) => word.replace(/^@/, prefix)));
        const greeting = isResp3 ? [["HELLO", "3"]] : [];
        const [ours, theirs] = await Promise.all(
          [port, redis.port].map(async (to) => {
            const replies = await pipeline(to, [...greeting, "ECHO begin", ...commands]);
            return replies.slice(replies.indexOf("$begin"));
          }),
        );
        expect(ours).toHaveLength(theirs.length);
        theirs.forEach((reply, index) => expectAlike(ours[index], reply));
      }),
      { seed: 1, numRuns: 200 },
    );
  });
});

describe("client libraries", () => {
  test.each([
    ["its default settings", {}],
    ["RESP2", { RESP: 2 }],
  ])("node-redis works with %s", async (_, settings) => {
    const client = await createClient({ url: `redis://127.0.0.1:${port}`, ...settings }).connect();
    const [hll, filter] = [uniqueName("hll"), uniqueName("filter")];
    expect(await client.pfAdd(hll, ["a", "b"])).toBe(1);
    expect(await client.multi().pfAdd(hll, "c").expire(hll, 100).pfCount(hll).exec()).toEqual([1, 1, 3]);
    expect(await client.bf.reserve(filter, 0.001, 500)).toBe("OK");
    expect(await Promise.all([client.bf.add(filter, "a"), client.bf.add(filter, "a")])).toEqual([
      true,
      false,
    ]);
    expect(await client.bf.mExists(filter, ["a", "b"])).toEqual([true, false]);
    expect(await client.bf.info(filter)).toMatchObject({ Capacity: 500, "Number of items inserted": 1 });
    await expect(client.pfCount(filter)).rejects.toThrow("WRONGTYPE");
    expect(await client.del([hll, filter])).toBe(2);
    await client.close();
  });

  test("ioredis works with its default settings", async () => {
    const client = new Redis(port, "127.0.0.1");
    expect(await client.pfadd("io", "a", "b")).toBe(1);
    const replies = async (batch) => (await batch.exec()).map(([error, reply]) => error ?? reply);
    expect(await replies(client.pipeline().pfadd("io", "c").pfmerge("io2", "io").pfcount("io2"))).toEqual([
      1,
      "OK",
      3,
    ]);
    expect(await replies(client.multi().del("io").exists("io", "io2"))).toEqual([1, 1]);
    expect((await client.call("BF.MADD", "io3", "a", "a")).map(Number)).toEqual([1, 0]);
    expect(await client.quit()).toBe("OK");
  });
});

describe("filters reply as RedisBloom's reference says", () => {
  test("adding and asking", () =>
    expectReplies([
      ["BF.EXISTS f a", ":0"],
      ["BF.CARD f", ":0"],
      ["BF.INFO f", "-ERR not found"],
      ["BF.INSERT f NOCREATE ITEMS a", "-ERR not found"],
      ["EXISTS f", ":0"],
      ["BF.ADD f a", ":1"],
      ["BF.ADD f a", ":0"],
      ["BF.MADD f a b b", "*3", ":0", ":1", ":0"],
      ["BF.INSERT f nocreate ITEMS items b", "*2", ":1", ":0"],
      ["BF.MEXISTS f a z", "*2", ":1", ":0"],
      ["BF.CARD f", ":3"],
      ["TYPE f", "+MBbloom--"],
      ["BF.RESERVE f 0.1 10", "-ERR item exists"],
      ["BF.INFO f", "*10", "+Capacity", ":100", "+Size", /^:\d+$/, "+Number of filters", ":1"].concat([
        "+Number of items inserted",
        ":3",
        "+Expansion rate",
        ":2",
      ]),
      ["BF.INFO f items", "*1", ":3"],
      ["BF.INFO f what", "-Invalid information value"],
    ]));

  test("a filter that may not grow fills up", () =>
    expectReplies([
      ["BF.RESERVE full 0.001 2 NONSCALING", "+OK"],
      ["BF.MADD full a b a c d", "*4", ":1", ":1", ":0", "-ERR non scaling filter is full"],
      ["BF.ADD full c", "-ERR non scaling filter is full"],
      ["BF.ADD full a", ":0"],
      ["BF.INFO full EXPANSION", "*1", "$-1"],
      ["BF.INSERT grows CAPACITY 1 ERROR 1e-3 EXPANSION 4 ITEMS a b", "*2", ":1", ":1"],
      ["BF.INFO grows EXPANSION", "*1", ":4"],
    ]));

  test("bad options and keys of the other kind change nothing", () =>
    expectReplies([
      ["BF.RESERVE bad x 10", "-ERR bad error rate"],
      ["BF.RESERVE bad 1 10", /^-ERR error rate must be in the range/],
      ["BF.RESERVE bad 0.1 1.5", "-ERR bad capacity"],
      ["BF.RESERVE bad 0.1 0", /^-ERR capacity must be in the range/],
      ["BF.RESERVE bad 0.1 10 EXPANSION", "-ERR no expansion"],
      ["BF.RESERVE bad 0.1 10 EXPANSION 2 NONSCALING", "-Nonscaling filters cannot expand"],
      ["BF.INSERT bad CAPACITY 0 ITEMS a", "-Bad capacity"],
      ["BF.INSERT bad NOCREATE ERROR 0.1 ITEMS a", /^-ERR NOCREATE/],
      ["BF.INSERT bad WHAT ITEMS a", "-Unknown argument received"],
      ["BF.INSERT bad NOCREATE ITEMS", /^-ERR wrong number/],
      ["BF.ADD bad a b", "-ERR wrong number of arguments for 'bf.add' command"],
      ["SET bad text", /^-ERR sketchd's SET takes only/],
      [["PFADD", "k".repeat(65_537)], "-ERR a key may have 65536 bytes"],
      ["EXISTS bad", ":0"],
      ["PFADD kind:hll a", ":1"],
      ["BF.ADD kind:bloom a", ":1"],
      ...["BF.ADD @ a", "BF.EXISTS @ a", "BF.RESERVE @ 0.1 1", "BF.CARD @", "BF.INFO @"].map((command) => [
        command.replace("@", "kind:hll"),
        WRONGTYPE,
      ]),
      ...["PFADD @ a", "PFCOUNT @", "PFCOUNT bad @", "GET @", "PFMERGE @ kind:hll", "PFMERGE bad @"].map(
        (command) => [command.replace("@", "kind:bloom"), WRONGTYPE],
      ),
      ["EXISTS bad", ":0"],
    ]));

  test("each reply is in the protocol that held when its command came", async () => {
    const commands = [
      "BF.ADD r a",
      "BF.INFO r ITEMS",
      "HELLO 3",
      "BF.MADD r a b",
      "BF.INFO r ITEMS",
      "GET none",
    ];
    const replies = await pipeline(port, commands);
    expect(replies.slice(0, 4)).toEqual([":1", "*1", ":1", "%7"]);
    expect(replies.slice(-7)).toEqual(["*2", "#f", "#t", "%1", "+Number of items inserted", ":2", "_"]);
  });

  test("a command of more items than one record holds answers for each, at the error rate", async () => {
    const [added, absent] = [range(0, 100_000), range(100_000, 200_000)];
    const ones = async (command) =>
      (await pipeline(port, [command])).filter((reply) => reply === ":1").length;
    const fresh = await ones(["BF.INSERT", "large", "ERROR", "0.001", "ITEMS", ...added]);
    expect(fresh).toBeGreaterThan(99_900);
    expect(await pipeline(port, ["BF.CARD large"])).toEqual([`:${fresh}`]);
    expect(await ones(["BF.MEXISTS", "large", ...added])).toBe(100_000);
    expect(await ones(["BF.MEXISTS", "large", ...absent])).toBeLessThan(130);

    const capped = await pipeline(port, [
      ["BF.INSERT", "capped", "CAPACITY", 40_000, "NONSCALING", "ITEMS", ...added],
    ]);
    expect(capped.filter((reply) => reply === ":1")).toHaveLength(40_000);
    expect(capped.at(-1)).toBe("-ERR non scaling filter is full");
  });
});

describe("configured sketches", () => {
  beforeAll(() =>
    api.post(
      "clicks",
      ["ada", "bob", "zoë"].map((user, index) => ({ user, id: 40 + index, page: `/${index}` })),
    ),
  );

  test("are read by name", async () => {
    const value = (await api.export("visitors")).toString("latin1");
    await expectReplies([
      ["PFCOUNT visitors", ":3"],
      ["PFCOUNT coarse", ":3"],
      ["PFADD guests ada eve", ":1"],
      ["PFCOUNT guests visitors", ":4"],
      ["PFMERGE everyone visitors guests", "+OK"],
      ["PFCOUNT everyone", ":4"],
      ["GET visitors", `$${value}`],
      ["BF.MEXISTS seen ada eve zo\xc3\xab", "*3", ":1", ":0", ":1"],
      ['BF.MEXISTS pairs ["ada","/0"] ["ada","/1"]', "*2", ":1", ":0"],
      ["PFCOUNT members", ":3"],
      ["BF.MEXISTS members 40 42 43", "*3", ":1", ":1", ":0"],
      ["EXISTS visitors seen nothing", ":2"],
      ["TYPE visitors", "+string"],
      ["TYPE seen", "+MBbloom--"],
      ["TTL seen", ":-1"],
    ]);
  });

  test("refuse what they can't answer correctly", () =>
    expectReplies([
      ["PFCOUNT seen", /^-WRONGTYPE .* can't count/],
      ["PFCOUNT visitors seen", /^-WRONGTYPE/],
      ["PFCOUNT visitors coarse", /^-ERR .* precision/],
      ["PFCOUNT visitors members", /^-WRONGTYPE .* is no HyperLogLog/],
      ["BF.EXISTS members ada", /^-ERR /],
      ["BF.EXISTS visitors ada", /^-WRONGTYPE/],
      ["BF.EXISTS grouped ada", /^-ERR .* has groups/],
      ["BF.EXISTS pairs ada", /^-ERR .*composite key/],
      ["BF.EXISTS seen \xff", /^-ERR .* UTF-8/],
      ["BF.CARD seen", /^-ERR .* configured sketch/],
    ]));

  test("answer the lookups around a bad one", () =>
    expectReplies(
      [
        ["seen", "ada", "\xff"],
        ["seen", "ada", "k".repeat(65_537)],
        ["members", "40", "040"],
        ["pairs", '["ada","/0"]', '["ada"]'],
      ].flatMap(([name, good, bad]) => [
        [["BF.EXISTS", name, good], ":1"],
        [["BF.MEXISTS", name, good, bad], /^-ERR /],
        [["BF.EXISTS", name, good], ":1"],
      ]),
    ));

  test("refuse every write, and the command then does nothing", () => {
    const writes = [
      "PFADD visitors x",
      "PFMERGE visitors kept",
      "SET visitors x",
      "DEL kept seen",
      "UNLINK seen",
    ];
    writes.push("EXPIRE seen 1", "PERSIST seen", "BF.ADD seen x", "BF.MADD seen x", "BF.RESERVE seen 0.1 1");
    return expectReplies([
      ["PFADD kept a", ":1"],
      ...[...writes, "BF.INSERT seen ITEMS x"].map((write) => [write, /^-ERR "\w+" is a configured sketch/]),
      ["EXISTS kept", ":1"],
    ]);
  });
});

describe("a connection", () => {
  test("answers what clients ask as they connect", () =>
    expectReplies([
      ["HELLO 4", "-NOPROTO unsupported protocol version"],
      ["CLIENT SETINFO LIB-NAME x", "+OK"],
      ["CLIENT SETNAME me", "+OK"],
      ["CLIENT GETNAME", "$me"],
      ["CLIENT constructor", /^-ERR unknown subcommand/],
      ["SELECT 1", "-ERR DB index is out of range"],
      ["INFO persistence", "$# Persistence\r\nloading:0\r\n"],
      // Redisson would resend these without end if the error began "ERR unknown command".
      ["EVALSHA 0123 0", /^-ERR sketchd runs no scripts/],
      ["evalsha_ro 0123 0", /^-ERR sketchd runs no scripts/],
      ["WATCH a", /^-ERR unknown command 'WATCH'/],
      ["a\r\n+OK", /^-ERR unknown command 'a {2}\+OK'/],
    ]));

  test("takes rueidis's handshake, and invalidates each reply that it would cache", async () => {
    const INVALIDATION = [">2", "$invalidate", "_"];
    const rows = [
      ["CLIENT TRACKING ON OPTIN", "+OK"],
      ["CLIENT SETINFO LIB-NAME rueidis", "+OK"],
      // It takes a server for a single one if this error names the command.
      ["CLUSTER SLOTS", expect.stringMatching(/^-ERR .*CLUSTER/)],
      ["CLIENT CACHING YES", "+OK"],
      ["MULTI", "+OK"],
      ["PTTL cached", "+QUEUED"],
      ["BF.EXISTS cached a", "+QUEUED"],
      ["EXEC", "*2", ":-2", "#f", ...INVALIDATION],
      ["BF.EXISTS cached a", "#f"],
      ["CLIENT CACHING YES", "+OK"],
      ["BF.EXISTS cached a", "#f", ...INVALIDATION],
      ["CLIENT TRACKING OFF", "+OK"],
    ];
    const replies = await pipeline(port, ["HELLO 3", ...rows.map(([command]) => command)]);
    expect(replies.slice(replies.indexOf("+OK"))).toEqual(rows.flatMap(([, ...lines]) => lines));
  });

  test("refuses the kinds of tracking in which it would not invalidate", async () => {
    const modes = ["ON", "ON BCAST", "ON OPTOUT", "ON OPTIN REDIRECT 1"].map(
      (mode) => `CLIENT TRACKING ${mode}`,
    );
    const replies = await pipeline(port, [
      "CLIENT TRACKING ON OPTIN",
      "HELLO 3",
      ...modes,
      "CLIENT CACHING YES",
    ]);
    expect(replies.filter((reply) => reply.startsWith("-ERR"))).toHaveLength(6);
  });

  test("takes empty words", () =>
    expectReplies([
      [["PING", ""], "$"],
      [["PFADD", "", ""], ":1"],
      [["PFCOUNT", ""], ":1"],
      [["HELLO", ""], /^-ERR Protocol version/],
      [["COMMAND", ""], /^-ERR unknown subcommand/],
      [[""], /^-ERR unknown command ''/],
    ]));

  test("runs nothing of a MULTI that is unfinished or refused", async () => {
    await pipeline(port, ["MULTI", "PFADD never a"]);
    await expectReplies([
      ["MULTI", "+OK"],
      ["PFADD never a", "+QUEUED"],
      ["PFADD", /^-ERR wrong number/],
      ["EXEC", /^-EXECABORT/],
      ["EXISTS never", ":0"],
    ]);
  });

  test("takes inline commands, and ends at a damaged frame after replying to those before it", async () => {
    expect(await exchange(port, 'pfadd typed "a b" c\npfcount typed\r\n*1\r\n$x\r\nDEL typed\r\n')).toBe(
      ":1\r\n:2\r\n-ERR Protocol error: invalid bulk length\r\n",
    );
  });

  test("refuses a command that is too large, while it is still being sent", async () => {
    const reply = await exchange(port, frame(["PFADD", "k", "x".repeat(33 * 2 ** 20)]));
    expect(reply).toMatch(/^-ERR Protocol error: .* 33554432 bytes\r\n$/);
  });

  test("closes on an HTTP request, and runs nothing in it", async () => {
    const body = "\r\nPFADD posted a\r\n";
    await expect(fetch(`http://127.0.0.1:${port}/`, { method: "POST", body })).rejects.toThrow();
    expect(await exchange(port, `GET /k HTTP/1.1\r\n${body}`)).toBe("");
    await expectReplies([["EXISTS posted", ":0"]]);
  });
});

describe("--redis-port", () => {
  test("is off unless given", async () => {
    expect(redisPortOf(await start("serve", { config }))).toBeUndefined();
  });

  test("that is taken is one clear line", async () => {
    const args = ["serve", "--port", "0", "--data-dir", tempDir(), "--log-level", "error"];
    expect(await runSketchd(args, { SKETCHD_REDIS_PORT: `${port}` })).toMatchObject({
      code: 1,
      stderr: `sketchd: cannot listen on 127.0.0.1 port ${port}: it is in use; choose another with --redis-port\n`,
    });
  });

  test("serves the demo, and closes on SIGTERM with a client connected", async () => {
    const demo = await start("demo", { args: WITH_REDIS });
    const client = connectOnce(demo);
    expect(await client.type("visitors")).toBe("string");
    expect(await demo.stop()).toBe(0);
    expect(demo.logs.filter(({ level }) => level >= 40)).toEqual([]);
  });
});
