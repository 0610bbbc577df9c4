// The Redis port, standalone and on Kafka, beside a Redis that syncs each write to disk before it replies.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { Hll } from "@sketchd/sketch";
import { Redis } from "ioredis";
import { redisPortOf, WITH_REDIS } from "../../e2e/redis-clients.ts";
import { apiAt, startRedis, startSketchd, tempDir, uniqueName, until } from "../../support/index.ts";
import { untilIdle } from "../installation.ts";
import { interleave, median } from "../measure.ts";
import { ERROR_RATE, eventIds, WEEK_FILTER } from "./questions/data.ts";
import { CLIENTS, type Load, loadOf, send } from "./redis/crowd.ts";
import type { Row, Section } from "./section.ts";
import { deleteTopics } from "./topics.ts";

const DEPTH = 100;
const HLL_KEYS = 1000;
const FILTERS = 10;
const TIMEOUT_MS = 60_000;
const CONFIG = { sources: { ids: { time: "ts" } }, sketches: { ids: { ...WEEK_FILTER, source: "ids" } } };
const SERVERS = ["redis", "standalone", "kafka"] as const;

interface Work {
  /** What Redis runs in its place, since it has no Bloom filters without a module. */
  readonly setCommand?: string;
  readonly commands: number;
  readonly depth: number;
  words(index: number, round: number): string[];
  check?(replies: Float64Array): void;
}

export const redis: Section = async (context) => {
  const { brokers, scale, rounds } = context;
  const kafka = { brokers, prefix: uniqueName("sketchd") };
  const dataDirs = [tempDir(), tempDir()];
  const peer = await startRedis();
  const servers = await Promise.all(
    [CONFIG, { ...CONFIG, kafka }].map((config, at) =>
      startSketchd("serve", { config, dataDir: dataDirs[at], args: WITH_REDIS }),
    ),
  );
  const ports = [peer.port, ...servers.map(redisPortOf)];
  const ids = eventIds(peer.client, 1_000_000 * scale);
  for await (const lines of ids.lines())
    for (const { url } of servers) await apiAt(url).post("ids", Buffer.from(lines));
  await peer.client.config("SET", "appendfsync", "always", "appendonly", "yes");
  const isSyncing = async () =>
    /aof_rewrite_in_progress:0\s+aof_rewrite_scheduled:0/.test(await peer.client.info());
  await until(isSyncing, "Redis's append-only file", TIMEOUT_MS);

  /** Each server gets the same commands. The first round only warms up. */
  async function ratesOf({ setCommand, commands, depth, words, check }: Work): Promise<number[]> {
    await Promise.all(servers.map((server) => untilIdle(server, TIMEOUT_MS)));
    const loads = new Map<string, Load>();
    const contenders = SERVERS.map((name, at) => {
      const command = name === "redis" ? setCommand : undefined;
      const run = async (round: number): Promise<number> => {
        if (at === 0) loads.clear();
        const wordsOf = (index: number) =>
          command ? words(index, round).with(0, command) : words(index, round);
        if (!loads.has(command)) loads.set(command, loadOf(commands * scale, depth, wordsOf));
        const { rate, integers } = await send(ports[at], loads.get(command));
        check?.(integers);
        return rate;
      };
      return [name, run];
    });
    const rates = await interleave<string, number>(1 + rounds, Object.fromEntries(contenders));
    return SERVERS.map((name) => median(rates[name].slice(1)));
  }

  const absent = ids.sample.map(() => randomUUID());
  const hllKeys = Math.ceil(HLL_KEYS * scale);
  // Neighbouring commands are on different keys.
  const hllKeyOf = (index: number) => `page:${(index * 7919) % hllKeys}`;
  const works: Record<string, (depth: number) => Omit<Work, "commands" | "depth">> = {
    "BF.EXISTS of a configured sketch": () => ({
      setCommand: "SISMEMBER",
      words: (index) => ["BF.EXISTS", "ids", (index % 2 ? absent : ids.sample)[(index >> 1) % absent.length]],
      check(replies) {
        assert(replies.every((reply, index) => index % 2 === 1 || reply === 1));
        assert(sumOf(replies) - replies.length / 2 <= 5 + ERROR_RATE * replies.length);
      },
    }),
    PFADD: (depth) => ({
      words: (index, round) => ["PFADD", hllKeyOf(index), `user:${depth}:${round}:${index}`],
    }),
    PFCOUNT: () => ({
      words: (index) => ["PFCOUNT", hllKeyOf(index)],
      check: (replies) =>
        assert(replies.every((count, index) => count > 0 && count === replies[index % hllKeys])),
    }),
    "BF.ADD": (depth) => ({
      setCommand: "SADD",
      words: (index, round) => ["BF.ADD", `seen:${index % FILTERS}`, `user:${depth}:${round}:${index}`],
      check: (replies) => assert(sumOf(replies) >= 0.98 * replies.length),
    }),
  };
  const pipelined = {
    "BF.EXISTS of a configured sketch": 1_000_000,
    PFADD: 1_500_000,
    PFCOUNT: 300_000,
    "BF.ADD": 200_000,
  };
  const rates = new Map<string, number[]>();
  for (const [name, workOf] of Object.entries(works)) {
    rates.set(
      `${name}, pipelined`,
      await ratesOf({ ...workOf(DEPTH), depth: DEPTH, commands: pipelined[name] }),
    );
    rates.set(name, await ratesOf({ ...workOf(1), depth: 1, commands: 10_000 }));
  }

  await checkRegisters(
    ports,
    Array.from({ length: hllKeys }, (_, index) => `page:${index}`),
  );
  await Promise.all([peer.stop(), ...servers.map((server) => server.kill())]);
  for (const dataDir of dataDirs) rmSync(dataDir, { recursive: true });
  await deleteTopics(context, kafka.prefix);

  function rowsOf(name: string, peerName: string, targets: readonly [number, number]): Row[] {
    const [figure, ...ours] = rates.get(`${name}, pipelined`);
    return ["standalone", "on Kafka"].map((where, at) => ({
      measure: `Pipelined ${name}, ${where}`,
      unit: "commands a second",
      sketchd: ours[at],
      peer: { name: peerName, figure },
      target: { atLeast: targets[at] },
    }));
  }
  return {
    rows: [
      ...rowsOf("PFADD", "Redis, `appendfsync always`", [0.5, 0.25]),
      ...rowsOf("BF.EXISTS of a configured sketch", "Redis SISMEMBER", [0.25, 0.25]),
    ],
    tables: [
      {
        caption: `Commands a second from ${CLIENTS} clients, in pipelines of ${DEPTH} or one at a time. Redis runs SISMEMBER and SADD for the filters' commands.`,
        head: ["Command", "Redis", "Standalone", "On Kafka"],
        rows: Array.from(rates, ([name, figures]) => [name, ...figures]),
      },
    ],
  };
};

function sumOf(replies: Float64Array): number {
  return replies.reduce((sum, reply) => sum + reply, 0);
}

/** Every server must have exactly the same registers under each key. */
async function checkRegisters(ports: readonly number[], keys: readonly string[]): Promise<void> {
  const clients = ports.map((port) => new Redis(port, "127.0.0.1"));
  for (const key of keys) {
    const values = await Promise.all(clients.map((client) => client.getBuffer(key)));
    const [expected, ...others] = values.map((value) => Buffer.from(Hll.fromRedis(value).encode()));
    assert(
      others.every((other) => other.equals(expected)),
      `the registers of ${key} differ`,
    );
  }
  for (const client of clients) client.disconnect();
}
