// RedisBloom's commands. Some of RedisBloom's errors lack the leading ERR, and are copied here as they are.
import { pb } from "@sketchd/proto";
import { lookUp } from "../configured-sketches.ts";
import { RedisError, wrongType } from "../errors.ts";
import { ITEMS_PER_COMMAND } from "../key-batcher.ts";
import { OK, type Reply, simple } from "../replies.ts";
import { lowerCase } from "../words.ts";
import { DEFAULT_FILTER, insertOptionsOf, reservedFilterOf } from "./bloom-options.ts";
import { ALL, type Client, type Commands } from "./command.ts";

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
  "bf.add": {
    arity: [2, 2],
    keys: 1,
    writes: 1,
    run: async (client, args) => (await addAll(client, args))[0]!,
  },
  "bf.madd": { arity: [2, ALL], keys: 1, writes: 1, run: addAll },
  "bf.insert": { arity: [3, ALL], keys: 1, writes: 1, run: insert },
  "bf.exists": { arity: [2, 2], keys: 1, run: async (client, args) => (await lookUpAll(client, args))[0]! },
  "bf.mexists": { arity: [2, ALL], keys: 1, run: lookUpAll },
  "bf.card": {
    arity: [1, 1],
    keys: 1,
    run: async (client, [key]) => (await filterOf(client, key!))?.items ?? 0,
  },
  "bf.info": { arity: [1, 2], keys: 1, run: info },
};

function requireBloom(reply: pb.KeyReply): pb.KeyReply {
  if (reply.kind === pb.KeyKind.HLL) throw wrongType();
  return reply;
}

function flagsOf({ data }: pb.KeyReply): boolean[] {
  return Array.from(data, (flag) => flag === 1);
}

async function reserve({ keys }: Client, [key, ...options]: readonly Buffer[]): Promise<Reply> {
  const reply = await keys.run({ verb: Verb.BLOOM_RESERVE, key: key!, filter: reservedFilterOf(options) });
  if (requireBloom(reply).done) return OK;
  throw new RedisError("ERR item exists");
}

function addAll(client: Client, [key, ...items]: readonly Buffer[]): Promise<Reply[]> {
  return add(client, key!, items, DEFAULT_FILTER);
}

function insert(client: Client, [key, ...words]: readonly Buffer[]): Promise<Reply[]> {
  const { items, filter } = insertOptionsOf(words);
  return add(client, key!, items, filter);
}

/** If `filter` is undefined, a missing key is not created. */
async function add(
  { keys }: Client,
  key: Buffer,
  items: readonly Buffer[],
  filter: pb.BloomInfo.$Properties | undefined,
): Promise<Reply[]> {
  const flags: Reply[][] = [];
  let left = items.length;
  for (const reply of await keys.runOnItems({ verb: Verb.BLOOM_ADD, key, filter }, items)) {
    if (!requireBloom(reply).done) throw new RedisError("ERR not found");
    flags.push(flagsOf(reply));
    if (reply.data.length < Math.min(left, ITEMS_PER_COMMAND)) {
      return [...flags.flat(), new RedisError("ERR non scaling filter is full")];
    }
    left -= reply.data.length;
  }
  return flags.flat();
}

async function lookUpAll(client: Client, [key, ...items]: readonly Buffer[]): Promise<boolean[]> {
  const sketch = client.sketchOf(key!);
  if (sketch) return lookUp(client.cluster, sketch, items);
  const replies = await client.keys.runOnItems({ verb: Verb.BLOOM_LOOKUP, key: key! }, items);
  return replies.map(requireBloom).flatMap(flagsOf);
}

async function filterOf(client: Client, key: Buffer): Promise<pb.BloomInfo | undefined> {
  const sketch = client.sketchOf(key);
  if (sketch)
    throw new RedisError(`ERR "${sketch.name}" is a configured sketch, which has no BF.CARD or BF.INFO`);
  const { filter } = requireBloom(await client.keys.run({ verb: Verb.DESCRIBE, key }));
  return filter ? new pb.BloomInfo(filter) : undefined;
}

async function info(client: Client, [key, option]: readonly Buffer[]): Promise<Reply> {
  // Read the protocol before the await, during which a later HELLO may change it.
  const { protocol } = client;
  const filter = await filterOf(client, key!);
  if (!filter) throw new RedisError("ERR not found");
  const field = option && INFO_FIELDS.get(lowerCase(option));
  if (option && !field) throw new RedisError("Invalid information value");
  if (field && protocol === 2) return [field.of(filter)];
  return new Map(
    (field ? [field] : [...INFO_FIELDS.values()]).map((each) => [simple(each.label), each.of(filter)]),
  );
}
