// Commands that apply to both HyperLogLog and Bloom filter keys.
import { hasCode, type KeyReply, SketchdError } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { RedisError } from "../errors.ts";
import { type Reply, simple } from "../replies.ts";
import { excerpt, lowerCase, type Word } from "../words.ts";
import { ALL, type Client, type Command, type Commands, type Outcome } from "./command.ts";
import { expiryOf, type TimeOption } from "./expiry.ts";

const { Verb, Condition } = pb.KeyCommand;
const { MISSING, HLL, BLOOM } = pb.KeyKind;

const TYPES = { [MISSING]: simple("none"), [HLL]: simple("string"), [BLOOM]: simple("MBbloom--") };
const EXPIRE_CONDITIONS = new Map([
  ["nx", Condition.IF_PERSISTENT],
  ["xx", Condition.IF_EXPIRING],
  ["gt", Condition.IF_LATER],
  ["lt", Condition.IF_SOONER],
]);

export const KEY_COMMANDS: Commands = {
  del: { arity: [1, ALL], keys: ALL, writes: ALL, run: remove },
  unlink: { arity: [1, ALL], keys: ALL, writes: ALL, run: remove },
  exists: { arity: [1, ALL], keys: ALL, run: exists },
  type: { arity: [1, 1], keys: 1, run: async (client, [key]) => TYPES[(await describe(client, key!)).kind] },
  expire: expireCommand("expire", "ex"),
  pexpire: expireCommand("pexpire", "px"),
  expireat: expireCommand("expireat", "exat"),
  pexpireat: expireCommand("pexpireat", "pxat"),
  persist: { arity: [1, 1], keys: 1, writes: 1, run: persist },
  ttl: timeCommand((time) => (time - Date.now()) / 1000),
  pttl: timeCommand((time) => time - Date.now()),
  expiretime: timeCommand((time) => time / 1000),
  pexpiretime: timeCommand((time) => time),
};

async function describe(client: Client, key: Word): Promise<Pick<KeyReply, "kind" | "expiresAt">> {
  const sketch = client.sketchOf(key);
  if (sketch) return { kind: sketch.definition.type.estimate ? HLL : BLOOM, expiresAt: Infinity };
  return client.keys.run({ verb: Verb.DESCRIBE, key }).toPromise();
}

async function remove(client: Client, keys: readonly Word[]): Promise<Reply> {
  const outcomes = await Promise.allSettled(
    keys.map((key) => client.keys.run({ verb: Verb.DELETE, key }).toPromise()),
  );
  const failures = outcomes.flatMap((outcome) =>
    outcome.status === "rejected" ? [outcome.reason as unknown] : [],
  );
  const [cause] = failures;
  if (!cause)
    return outcomes.filter((outcome) => outcome.status === "fulfilled" && outcome.value.done).length;
  const isUntouched =
    failures.length === keys.length && failures.every((each) => hasCode(each, "unavailable"));
  if (isUntouched || !hasCode(cause, "unavailable")) throw cause as Error;
  throw new SketchdError("uncertain", `some of the keys may have been deleted: ${cause.message}`, { cause });
}

async function exists(client: Client, keys: readonly Word[]): Promise<Reply> {
  const described = await Promise.all(keys.map((key) => describe(client, key)));
  return described.filter(({ kind }) => kind !== MISSING).length;
}

function expireCommand(name: string, option: TimeOption): Command {
  function run({ keys }: Client, [key, time, ...options]: readonly Word[]): Outcome {
    const conditions = expireConditionsOf(options);
    const expiresAt = expiryOf(name, option, time!);
    return keys.run({ verb: Verb.EXPIRE, key: key!, conditions, expiresAt }).map(({ done }) => Number(done));
  }
  return { arity: [2, ALL], keys: 1, writes: 1, run };
}

function expireConditionsOf(options: readonly Word[]): pb.KeyCommand.Condition[] {
  const conditions = new Set<pb.KeyCommand.Condition>();
  for (const option of options) {
    const condition = EXPIRE_CONDITIONS.get(lowerCase(option));
    if (condition === undefined) throw new RedisError(`ERR Unsupported option ${excerpt(option)}`);
    conditions.add(condition);
  }
  if (conditions.has(Condition.IF_PERSISTENT) && conditions.size > 1) {
    throw new RedisError("ERR NX and XX, GT or LT options at the same time are not compatible");
  }
  if (conditions.has(Condition.IF_LATER) && conditions.has(Condition.IF_SOONER)) {
    throw new RedisError("ERR GT and LT options at the same time are not compatible");
  }
  return [...conditions];
}

function persist({ keys }: Client, [key]: readonly Word[]): Outcome {
  const conditions = [Condition.IF_EXPIRING];
  return keys
    .run({ verb: Verb.EXPIRE, key: key!, conditions, expiresAt: Infinity })
    .map(({ done }) => Number(done));
}

function timeCommand(convert: (time: number) => number): Command {
  async function run(client: Client, [key]: readonly Word[]): Promise<Reply> {
    const { kind, expiresAt } = await describe(client, key!);
    if (kind === MISSING) return -2;
    return expiresAt === Infinity ? -1 : Math.max(0, Math.round(convert(expiresAt)));
  }
  return { arity: [1, 1], keys: 1, run };
}
