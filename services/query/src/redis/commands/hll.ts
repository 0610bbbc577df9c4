// HyperLogLog keys, which to Redis are strings.
import type { KeyCommand, KeyReply } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Hll, SketchError } from "@sketchd/sketch";
import { RedisError, syntaxError, wrongType } from "../errors.ts";
import { OK, type Reply } from "../replies.ts";
import { bytesOf, lowerCase, type Word } from "../words.ts";
import { ALL, type Client, type Commands, type Outcome } from "./command.ts";
import { expiryOf, TIME_OPTIONS, type TimeOption } from "./expiry.ts";

const { Verb, Condition } = pb.KeyCommand;

/** Bounds the memory of a union of very many keys. */
const KEYS_PER_READ = 256;
/** A PFCOUNT of more keys than this runs alone, which also bounds memory. */
const KEYS_PIPELINED = 4;
/** A dense HyperLogLog, as it is read and as it is sent on. */
const VALUE_BYTES = 2 * 12 * 1024;

export const HLL_COMMANDS: Commands = {
  pfadd: { arity: [1, ALL], keys: 1, writes: 1, run: add },
  pfcount: {
    arity: [1, ALL],
    keys: ALL,
    isBarrier: (keys) => keys.length > KEYS_PIPELINED,
    readBytes: unionBytes,
    run: count,
  },
  pfmerge: {
    arity: [1, ALL],
    keys: ALL,
    writes: 1,
    isBarrier: () => true,
    readBytes: unionBytes,
    run: merge,
  },
  get: { arity: [1, 1], keys: 1, readBytes: () => VALUE_BYTES, run: get },
  set: { arity: [2, ALL], keys: 1, writes: 1, run: set },
};

function unionBytes(keys: readonly Word[]): number {
  return keys.length > 1 ? Math.min(keys.length, KEYS_PER_READ) * VALUE_BYTES : 0;
}

function requireHll(reply: KeyReply): KeyReply {
  if (reply.kind === pb.KeyKind.BLOOM) throw wrongType();
  return reply;
}

function add({ keys }: Client, args: readonly Word[]): Outcome {
  return keys.runOnItems(Verb.HLL_ADD, args[0]!, args.slice(1)).map(anyDone);
}

function anyDone(replies: readonly KeyReply[]): number {
  let done = 0;
  for (const reply of replies) if (requireHll(reply).done) done = 1;
  return done;
}

function count(client: Client, keys: readonly Word[]): Outcome {
  if (keys.length > 1) return unionOf(client, keys).then((union) => Math.round(union.estimate().count));
  const key = keys[0]!;
  const sketch = client.sketchOf(key);
  if (sketch) return sketch.count().then(Math.round);
  return client.keys.run({ verb: Verb.HLL_COUNT, key }).map((reply) => Math.round(requireHll(reply).count));
}

async function merge(client: Client, [key, ...sources]: readonly Word[]): Promise<Reply> {
  const union = await unionOf(client, sources);
  requireHll(await client.keys.run({ verb: Verb.HLL_MERGE, key: key!, state: union.encode() }).toPromise());
  return OK;
}

async function unionOf(client: Client, keys: readonly Word[]): Promise<Hll> {
  const union = new Hll();
  const own = keys.filter((key) => !client.sketchOf(key));
  for (let at = 0; at < own.length; at += KEYS_PER_READ) {
    const page = own.slice(at, at + KEYS_PER_READ).map((key) => read(client, key));
    for (const encoded of await Promise.all(page)) if (encoded) union.union(encoded);
  }
  for (const sketch of new Set(keys.map((key) => client.sketchOf(key)))) {
    if (sketch) union.union(Hll.fromRedis(await sketch.redisValue()));
  }
  return union;
}

async function read({ keys }: Client, key: Word): Promise<Uint8Array | undefined> {
  const { kind, data } = requireHll(await keys.run({ verb: Verb.HLL_READ, key }).toPromise());
  return kind === pb.KeyKind.MISSING ? undefined : data;
}

async function get(client: Client, [key]: readonly Word[]): Promise<Reply> {
  const sketch = client.sketchOf(key!);
  if (sketch) return sketch.redisValue();
  const encoded = await read(client, key!);
  return encoded ? Hll.decode(encoded).toRedis() : null;
}

function set({ keys }: Client, [key, value, ...options]: readonly Word[]): Outcome {
  const command = { verb: Verb.HLL_SET, key: key!, ...setOptionsOf(options), state: imported(value!) };
  return keys.run(command).map(({ done }) => (done ? OK : null));
}

function setOptionsOf(words: readonly Word[]): Pick<KeyCommand, "conditions" | "expiresAt"> {
  const conditions = new Set<pb.KeyCommand.Condition>();
  const expiries = new Map<TimeOption | "keepttl", Word>();
  for (let at = 0; at < words.length; at++) {
    const option = lowerCase(words[at]!);
    if (option === "nx") conditions.add(Condition.IF_MISSING);
    else if (option === "xx") conditions.add(Condition.IF_PRESENT);
    else if (option === "keepttl") expiries.set(option, words[at]!);
    else if (Object.hasOwn(TIME_OPTIONS, option) && ++at < words.length)
      expiries.set(option as TimeOption, words[at]!);
    else if (option === "get") throw new RedisError("ERR sketchd does not support SET's GET option");
    else throw syntaxError();
  }
  if (conditions.size > 1 || expiries.size > 1) throw syntaxError();

  let expiresAt: number | undefined = Infinity;
  for (const [option, word] of expiries)
    expiresAt = option === "keepttl" ? undefined : expiryOf("set", option, word);
  return { conditions: [...conditions], expiresAt };
}

function imported(value: Word): Uint8Array {
  try {
    return Hll.fromRedis(bytesOf(value)).encode();
  } catch (error) {
    if (!(error instanceof SketchError)) throw error;
    throw new RedisError(`ERR sketchd's SET takes only what GET gives for a HyperLogLog; ${error.message}`);
  }
}
