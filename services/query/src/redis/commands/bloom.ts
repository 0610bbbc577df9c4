// RedisBloom's commands. Some of RedisBloom's errors lack the leading ERR, and are copied here as they are.
import type { KeyReply } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { RedisError, wrongType } from "../errors.ts";
import { ITEMS_PER_COMMAND } from "../key-batcher.ts";
import type { Pending } from "../pending.ts";
import { OK, type Reply, simple } from "../replies.ts";
import { lowerCase, type Word } from "../words.ts";
import { DEFAULT_FILTER, insertOptionsOf, reservedFilterOf } from "./bloom-options.ts";
import { ALL, type Client, type Commands, type Outcome } from "./command.ts";

const { Verb } = pb.KeyCommand;

/** The fields of BF.INFO, by the option that selects each. */
const INFO_FIELDS = new Map<string, { label: string; of(filter: pb.BloomInfo): Reply }>([
  ["capacity", { label: "Capacity", of: ({ capacity }) => capacity }],
  ["size", { label: "Size", of: ({ bytes }) => bytes }],
  ["filters", { label: "Number of filters", of: ({ layers }) => Math.max(1, layers) }],
  ["items", { label: "Number of items inserted", of: ({ items }) => items }],
  ["expansion", { label: "Expansion rate", of: ({ expansion }) => expansion || null }],
]);

export const BLOOM_COMMANDS: Commands = {
  "bf.reserve": { arity: [3, 6], keys: 1, writes: 1, run: reserve },
  "bf.add": { arity: [2, 2], keys: 1, writes: 1, run: (client, args) => addAll(client, args).map(only) },
  "bf.madd": { arity: [2, ALL], keys: 1, writes: 1, run: addAll },
  "bf.insert": { arity: [3, ALL], keys: 1, writes: 1, run: insert },
  "bf.exists": { arity: [2, 2], keys: 1, run: (client, args) => lookUpAll(client, args).map(only) },
  "bf.mexists": { arity: [2, ALL], keys: 1, run: lookUpAll },
  "bf.card": {
    arity: [1, 1],
    keys: 1,
    run: async (client, [key]) => (await filterOf(client, key!))?.items ?? 0,
  },
  "bf.info": { arity: [1, 2], keys: 1, run: info },
};

function requireBloom(reply: KeyReply): KeyReply {
  if (reply.kind === pb.KeyKind.HLL) throw wrongType();
  return reply;
}

function only(replies: readonly Reply[]): Reply {
  return replies[0]!;
}

function reserve({ keys }: Client, [key, ...options]: readonly Word[]): Outcome {
  const reserved = keys.run({ verb: Verb.BLOOM_RESERVE, key: key!, filter: reservedFilterOf(options) });
  return reserved.map((reply) => (requireBloom(reply).done ? OK : new RedisError("ERR item exists")));
}

function addAll(client: Client, args: readonly Word[]): Pending<Reply[]> {
  return add(client, args[0]!, args.slice(1), DEFAULT_FILTER);
}

function insert(client: Client, [key, ...words]: readonly Word[]): Outcome {
  const { items, filter } = insertOptionsOf(words);
  return add(client, key!, items, filter);
}

/** If `filter` is undefined, a missing key is not created. */
function add(
  { keys }: Client,
  key: Word,
  items: readonly Word[],
  filter: pb.BloomInfo.$Properties | undefined,
): Pending<Reply[]> {
  return keys.runOnItems(Verb.BLOOM_ADD, key, items, filter).map((replies) => {
    const flags: Reply[] = [];
    for (const reply of replies) {
      if (!requireBloom(reply).done) throw new RedisError("ERR not found");
      const isFull = reply.data.length < Math.min(items.length - flags.length, ITEMS_PER_COMMAND);
      for (const flag of reply.data) flags.push(flag === 1);
      if (isFull) return [...flags, new RedisError("ERR non scaling filter is full")];
    }
    return flags;
  });
}

function lookUpAll(client: Client, args: readonly Word[]): Pending<boolean[]> {
  const key = args[0]!;
  const items = args.slice(1);
  return (
    client.sketchOf(key)?.lookUp(items) ?? client.keys.runOnItems(Verb.BLOOM_LOOKUP, key, items).map(flagsOf)
  );
}

function flagsOf(replies: readonly KeyReply[]): boolean[] {
  const flags: boolean[] = [];
  for (const reply of replies) for (const flag of requireBloom(reply).data) flags.push(flag === 1);
  return flags;
}

async function filterOf(client: Client, key: Word): Promise<pb.BloomInfo | undefined> {
  if (client.sketchOf(key))
    throw new RedisError(`ERR "${key}" is a configured sketch, which has no BF.CARD or BF.INFO`);
  const { filter } = requireBloom(await client.keys.run({ verb: Verb.DESCRIBE, key }).toPromise());
  return filter ? new pb.BloomInfo(filter) : undefined;
}

async function info(client: Client, [key, option]: readonly Word[]): Promise<Reply> {
  // Read the protocol before the await, during which a later HELLO may change it.
  const { protocol } = client;
  const filter = await filterOf(client, key!);
  if (!filter) throw new RedisError("ERR not found");
  const field = INFO_FIELDS.get(lowerCase(option ?? ""));
  if (option !== undefined && !field) throw new RedisError("Invalid information value");
  if (field && protocol === 2) return [field.of(filter)];
  return new Map(
    (field ? [field] : [...INFO_FIELDS.values()]).map((each) => [simple(each.label), each.of(filter)]),
  );
}
