// Cases that a real installation can't produce on demand. The other tests are in test/e2e/redis*.test.ts.
import { once } from "node:events";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import { shardOfRedisKey, SketchdError, sketchType } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Hll } from "@sketchd/sketch";
import { until } from "@sketchd/test/support";
import { REDIS_LIMITS } from "./limits.ts";
import { listenRedis } from "./server.ts";

const warnings = [];
const log = { debug() {}, info() {}, warn: (_fields, message) => warnings.push(message), error() {} };
const layout = { region: "here", peers: [], shards: 2 };
const keyOn = (shard) => [..."abcdefgh"].find((key) => shardOfRedisKey(Buffer.from(key), 2) === shard);
const done = (commands) => commands.map(() => new pb.KeyReply({ done: true }));

let server;
afterEach(() => server.close());

async function open(shards, sketches = []) {
  server = await listenRedis({ layout, shards, sketches, version: "0", log }, "127.0.0.1", 0);
  return connect(server.port, "127.0.0.1");
}

async function converse(socket, lines) {
  socket.end(lines.map((line) => `${line}\r\n`).join(""));
  return (await text(socket)).split("\r\n").slice(0, -1);
}

test("commands that arrive together make one call to each shard, also within MULTI", async () => {
  const calls = [];
  const socket = await open({
    execute: async (shard, commands) => (calls.push([shard, commands.length]), done(commands)),
  });
  const [a, b] = [keyOn(0), keyOn(1)];
  await converse(socket, [`PFADD ${a} x`, `DEL ${a} ${b}`, "MULTI", `PFADD ${b} x`, "EXEC", `TTL ${a}`]);
  expect(calls).toEqual([
    [0, 3],
    [1, 2],
  ]);
});

test.each([
  ["unavailable", "-TRYAGAIN"],
  ["uncertain", "-UNCERTAIN"],
])(
  "a shard that is %s fails only its own keys, and a write that may have happened is reported as uncertain",
  async (code, word) => {
    const socket = await open({
      async execute(shard, commands) {
        if (shard === 1) throw new SketchdError(code, "down");
        return done(commands);
      },
    });
    const [up, down] = [keyOn(0), keyOn(1)];
    const lines = [
      `PFADD ${down} x`,
      `PFADD ${up} x`,
      `PFCOUNT ${up} ${down}`,
      `BF.EXISTS ${down} x`,
      `DEL ${down}`,
    ];
    const replies = await converse(socket, [...lines, `DEL ${up} ${down}`]);
    expect(replies.map((reply) => reply.split(" ")[0])).toEqual([
      word,
      ":1",
      "-TRYAGAIN",
      "-TRYAGAIN",
      word,
      "-UNCERTAIN",
    ]);
  },
);

const gapOf = (cause) => ({ from: -Infinity, to: 1, cause, region: "", offsets: 0, noticedAt: 1 });

function openConfigured(coverage, onSelect) {
  const sketch = (name) => ({
    id: name,
    name,
    type: sketchType(name),
    settings: { precision: 14 },
    key: [{}],
    by: [],
  });
  const shards = {
    async select(shard, { lookup }) {
      const present = new Uint8Array((lookup?.hashes.length ?? 0) / 8);
      onSelect?.(shard, present);
      return new pb.ShardResult({ horizon: -Infinity, present, ...coverage });
    },
    execute: async (_shard, commands) => done(commands),
  };
  return open(shards, [sketch("hll"), sketch("bloom")]);
}

test("a configured sketch is not refused for the time before it began", async () => {
  const socket = await openConfigured({ asOf: 1, gaps: [gapOf("before_start")] });
  expect(await converse(socket, ["PFCOUNT hll", "BF.EXISTS bloom x"])).toEqual([":0", ":0"]);
});

test("reads of a configured sketch that arrive together make one call to each shard", async () => {
  const calls = [];
  const socket = await openConfigured({ asOf: 1 }, (shard, present) => {
    calls.push([shard, present.fill(shard).length]);
  });
  const items = [..."abcdefghijklmnop"];
  const singles = items.flatMap((item) => [`BF.EXISTS bloom ${item}`, "PING"]);
  const replies = await converse(socket, [...singles, `BF.MEXISTS bloom ${items.toReversed().join(" ")}`]);
  const flags = replies.slice(0, singles.length).filter((reply) => reply !== "+PONG");
  expect(replies.slice(singles.length)).toEqual([`*${items.length}`, ...flags.toReversed()]);
  expect(calls).toEqual(
    [0, 1].map((shard) => [shard, 2 * flags.filter((flag) => flag === `:${shard}`).length]),
  );
});

test("a shard that is down fails only the lookups that need it", async () => {
  let failed;
  const socket = await openConfigured({ asOf: 1 }, (shard, present) => {
    if (shard === 0) return;
    failed = present.length;
    throw new SketchdError("unavailable", "down");
  });
  const items = [..."abcdefghijklmnop"];
  const lines = [...items.map((item) => `BF.EXISTS bloom ${item}`), `BF.MEXISTS bloom ${items.join(" ")}`];
  const replies = await converse(socket, lines);
  expect(replies.pop()).toBe("-TRYAGAIN down");
  expect(new Set(replies)).toEqual(new Set([":0", "-TRYAGAIN down"]));
  expect(replies.filter((reply) => reply !== ":0")).toHaveLength(failed / 2);
});

test("keys that a shard refuses as incomplete get a plain error", async () => {
  const socket = await open({
    execute: () => Promise.reject(new SketchdError("incomplete", "writes were lost")),
  });
  const lines = ["PFADD a x", "PFCOUNT a", "BF.EXISTS a x", "DEL a", `DEL ${keyOn(0)} ${keyOn(1)}`];
  expect(await converse(socket, lines)).toEqual(lines.map(() => "-ERR writes were lost"));
});

test.each([
  ["has not caught up", {}, /^-TRYAGAIN .* has not yet caught up/],
  [
    "lost events in a restore",
    { asOf: 1, gaps: [gapOf("restored")] },
    /^-ERR .* lacks events .*restored.*sketchd accept/,
  ],
  ["has a gap", { asOf: 1, gaps: [gapOf("deleted")] }, /^-ERR .* lacks events .*deleted.*sketchd accept/],
])("a configured sketch that %s gives no low answer", async (_, coverage, error) => {
  const socket = await openConfigured(coverage);
  const lines = ["PFCOUNT hll", "PFCOUNT hll a", "GET hll", "PFMERGE a hll", "BF.EXISTS bloom x"];
  expect(await converse(socket, lines)).toEqual(lines.map(() => expect.stringMatching(error)));
});

test("a client that does not read is not served until it does", async () => {
  const hll = new Hll();
  for (let key = 0; key < 20_000; key++) hll.add(`${key}`);
  const reply = new pb.KeyReply({ kind: pb.KeyKind.HLL, data: hll.encode() });
  const replyBytes = `$12304\r\n\r\n`.length + 12_304;
  const total = 10_000;
  let served = 0;
  const socket = await open({
    execute: async (_shard, commands) => ((served += commands.length), commands.map(() => reply)),
  });
  socket.end("GET k\r\n".repeat(total));
  await until(() => served * replyBytes > REDIS_LIMITS.unreadReplyBytes, "the replies to pile up");
  // Without backpressure, the server would start another batch in each iteration of the event loop.
  for (let iteration = 0; iteration < 100; iteration++) await setImmediate();
  expect(served).toBeLessThan(total * 0.7);

  let received = 0;
  for await (const chunk of socket) received += chunk.length;
  expect(received).toBe(total * replyBytes);
});

test("a client that never reads is hung up on, and the log names the limit", async () => {
  const socket = await open({});
  const closed = new Promise((resolve) => socket.on("error", () => {}).on("close", resolve));
  const word = "x".repeat(1 << 20);
  socket.write(`*2\r\n$4\r\nECHO\r\n$${word.length}\r\n${word}\r\n`.repeat(100));
  await closed;
  expect(warnings).toEqual([expect.stringContaining(`${REDIS_LIMITS.unreadReplyBytes} bytes`)]);
}, 30_000);

test("a MULTI takes 300,000 small commands", async () => {
  const socket = await open({ execute: async (_shard, commands) => done(commands) });
  const replies = await converse(socket, ["MULTI", ...Array(300_000).fill("PFADD k v"), "EXEC"]);
  expect([replies[300_001], replies.at(-1), replies.length]).toEqual(["*300000", ":1", 600_002]);
}, 60_000);

test("closing lets a command in flight reply", async () => {
  let finish;
  const socket = await open({
    execute: (_shard, commands) => new Promise((resolve) => (finish = () => resolve(done(commands)))),
  });
  socket.write("PFADD k x\r\n");
  await until(() => finish, "the command");
  const closing = server.close();
  finish();
  expect(await text(socket)).toBe(":1\r\n");
  await closing;
  await expect(once(connect(server.port, "127.0.0.1"), "connect")).rejects.toMatchObject({
    code: "ECONNREFUSED",
  });
});

test("closing cuts neither a transaction nor a command that has half arrived", async () => {
  const socket = await open({ execute: async (_shard, commands) => done(commands) });
  socket.write("MULTI\r\nPFADD k x\r\nEX");
  await once(socket, "readable");
  const closing = server.close();
  socket.write("EC\r\nPING\r\n");
  expect(await text(socket)).toBe("+OK\r\n+QUEUED\r\n*1\r\n:1\r\n+PONG\r\n");
  await closing;
});
