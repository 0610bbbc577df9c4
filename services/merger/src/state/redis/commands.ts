// What each command does to one key. Replays run it again, so it must be deterministic: no clock, no randomness.
import { dataBytesOf, type KeyCommand, type KeyReply, LIMITS, takesState } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Bloom, type Hashes, Hll } from "@sketchd/sketch";

const { Verb, Condition } = pb.KeyCommand;
const { KeyKind } = pb;
const NO_BYTES = new Uint8Array();
export const NO_HASHES: Hashes = new Uint32Array();

/** Format 1 kept a filter's layers in its key's rows, under this lineage. */
export const FORMAT1_LINEAGE = "redis";

/** The pages of a large filter. Its `sketch` then has only the latest items. */
export interface FilterPages {
  readonly id: string;
  /** The items that a checkpoint is moving into the pages. */
  moving?: Bloom;
  /** The size of the layer that takes items, as last seen. */
  openLayerBytes: number;
}

/** What a large filter's pages hold, as far as one command needs it. */
export interface PagedPart {
  /** 1 for each of the command's items that they have. */
  readonly present: Uint8Array;
  readonly bytes: number;
  readonly layers: number;
}

/** An HLL keeps its `count` until it changes, since an estimate reads all its registers. */
export type Value = { expiresAt: number } & (
  | { readonly kind: pb.KeyKind.HLL; readonly sketch: Hll; count?: number }
  | { readonly kind: pb.KeyKind.BLOOM; sketch: Bloom; readonly filter: pb.BloomInfo; pages?: FilterPages }
);

type HllValue = Extract<Value, { kind: pb.KeyKind.HLL }>;
export type BloomValue = Extract<Value, { kind: pb.KeyKind.BLOOM }>;
type Reply = Partial<KeyReply>;

/** Holds a key's value, which commands change in place. */
export interface Slot {
  value: Value | undefined;
}

/** Throws unless the command can be run. In the log, a bad one would halt its shard at every replay. */
export function checkCommand(command: KeyCommand): void {
  const { verb, key, state = NO_BYTES, filter, expiresAt } = command;
  if (!(verb in Verb)) throw new Error(`there is no verb ${verb}`);
  if (key.length > LIMITS.keyBytes || dataBytesOf(command) > LIMITS.commandDataBytes)
    throw new Error("a command is too large");
  if (takesState(verb)) new Hll().union(state);
  if (filter || verb === Verb.BLOOM_RESERVE) checkFilter(filter ?? {});
  const time = expiresAt ?? Infinity;
  if (time !== Infinity && !Number.isSafeInteger(time)) throw new Error(`${time} is no time`);
}

/** Every BF.ADD brings the options of the filter that it would create, and nearly all bring the same. */
let lastChecked: pb.BloomInfo.$Properties | undefined;

function checkFilter(filter: pb.BloomInfo.$Properties): void {
  if (filter !== lastChecked) newFilter(filter);
  lastChecked = filter;
}

/** Whether the command must be given what a large filter's pages hold. */
export function needsPages({ verb, held }: KeyCommand): boolean {
  return verb === Verb.BLOOM_LOOKUP || verb === Verb.DESCRIBE || (verb === Verb.BLOOM_ADD && !held);
}

export function runCommand(slot: Slot, command: KeyCommand, now: number, paged?: PagedPart): KeyReply {
  const found = slot.value && slot.value.expiresAt > now ? slot.value : undefined;
  const reply = dispatch(slot, found, command, now, found && paged);
  const { done = false, count = 0, data = NO_BYTES, expiresAt = 0, filter } = reply;
  return { kind: found?.kind ?? KeyKind.MISSING, done, count, data, expiresAt, filter };
}

function dispatch(
  slot: Slot,
  found: Value | undefined,
  command: KeyCommand,
  now: number,
  paged?: PagedPart,
): Reply {
  switch (command.verb) {
    case Verb.DESCRIBE:
      return found ? describe(found, paged) : {};
    case Verb.HLL_COUNT:
    case Verb.HLL_READ:
    case Verb.HLL_ADD:
    case Verb.HLL_MERGE:
      return found?.kind === KeyKind.BLOOM ? {} : onHll(slot, found, command);
    case Verb.BLOOM_LOOKUP:
    case Verb.BLOOM_RESERVE:
    case Verb.BLOOM_ADD:
      return found?.kind === KeyKind.HLL ? {} : onBloom(slot, found, command, paged);
    case Verb.HLL_SET: {
      if (!meetsConditions(command, found)) return {};
      const expiresAt = command.expiresAt ?? found?.expiresAt ?? Infinity;
      slot.value =
        expiresAt > now ? { kind: KeyKind.HLL, sketch: Hll.decode(command.state!), expiresAt } : undefined;
      return { done: true };
    }
    case Verb.EXPIRE:
      if (!found || !meetsConditions(command, found)) return {};
      found.expiresAt = command.expiresAt ?? Infinity;
      if (found.expiresAt <= now) slot.value = undefined;
      return { done: true };
    case Verb.DELETE:
      slot.value = undefined;
      return { done: found !== undefined };
    case Verb.REAP:
      slot.value = found;
      return {};
  }
}

function describe(value: Value, paged?: PagedPart): Reply {
  const { expiresAt } = value;
  if (value.kind === KeyKind.HLL) return { expiresAt };
  const bytes = value.sketch.byteLength + (paged?.bytes ?? 0);
  const layers = value.sketch.layerCount + (paged?.layers ?? 0);
  const { capacity, errorRate, expansion, items } = value.filter;
  return { expiresAt, filter: { capacity, errorRate, expansion, items, bytes, layers } };
}

function meetsConditions({ conditions, expiresAt }: KeyCommand, found: Value | undefined): boolean {
  if (!conditions?.length) return true;
  const [was, is] = [found?.expiresAt ?? Infinity, expiresAt ?? Infinity];
  const holds = {
    [Condition.IF_MISSING]: !found,
    [Condition.IF_PRESENT]: found !== undefined,
    [Condition.IF_PERSISTENT]: was === Infinity,
    [Condition.IF_EXPIRING]: was !== Infinity,
    [Condition.IF_LATER]: is > was,
    [Condition.IF_SOONER]: is < was,
  };
  return conditions.every((condition) => holds[condition]);
}

function onHll(
  slot: Slot,
  found: HllValue | undefined,
  { verb, hashes = NO_HASHES, state }: KeyCommand,
): Reply {
  if (verb === Verb.HLL_COUNT) return { count: found && (found.count ??= found.sketch.estimate().count) };
  if (verb === Verb.HLL_READ) return { data: found?.sketch.encode() };
  const { sketch } = found ?? (slot.value = { kind: KeyKind.HLL, sketch: new Hll(), expiresAt: Infinity });
  if (found) found.count = undefined;
  if (verb === Verb.HLL_MERGE) {
    sketch.union(state!);
    return { done: true };
  }
  const done = !found || sketch.wouldRaise(hashes);
  // The hashes are added even if no register rises, since sketchd's HLL keeps more than Redis's registers do.
  sketch.addHashes(hashes);
  return { done };
}

function onBloom(
  slot: Slot,
  found: BloomValue | undefined,
  { verb, hashes = NO_HASHES, filter, held }: KeyCommand,
  paged?: PagedPart,
): Reply {
  if (verb === Verb.BLOOM_LOOKUP) {
    const present = paged?.present ?? new Uint8Array(hashes.length / 2);
    found?.sketch.markPresent(hashes, present);
    return { data: present };
  }
  const value = found ?? (filter ? (slot.value = newFilter(filter)) : undefined);
  if (verb === Verb.BLOOM_RESERVE || !value) return { done: !found && value !== undefined };

  if (held) return addItems(value, hashes, found && held);
  // Format 1 put items into layers at once, and only the same layers have the same false positives. Once the filter has
  // pages, other items may count as new, and so none is refused for `capacity`: it may have been acknowledged.
  return value.pages
    ? addItems(value, hashes, paged?.present, Infinity)
    : addItems(value, hashes, undefined, undefined, FORMAT1_LINEAGE);
}

/** Adds items one by one, since an item may repeat an earlier one. Without a `lineage`, they stay whole hashes. */
function addItems(
  { sketch, filter }: BloomValue,
  hashes: Hashes,
  held: Uint8Array | undefined,
  itemsMax = filter.expansion === 0 ? filter.capacity : Infinity,
  lineage?: string,
): Reply {
  const isNew = new Uint8Array(hashes.length / 2);
  const present = new Uint8Array(1);
  for (let item = 0; item < isNew.length; item++) {
    if (held?.[item] === 1) continue;
    const hash = isNew.length === 1 ? hashes : hashes.subarray(2 * item, 2 * item + 2);
    present[0] = 0;
    sketch.markPresent(hash, present);
    if (present[0] === 1) continue;
    if (filter.items >= itemsMax) return { done: true, data: isNew.subarray(0, item) };
    if (lineage) sketch.addHashes(hash, lineage);
    else sketch.addSparse(hash);
    filter.items++;
    isNew[item] = 1;
  }
  return { done: true, data: isNew };
}

function newFilter({ capacity, errorRate, expansion }: pb.BloomInfo.$Properties): BloomValue {
  const filter = new pb.BloomInfo({ capacity, errorRate, expansion });
  return { kind: KeyKind.BLOOM, sketch: new Bloom(filter), filter, expiresAt: Infinity };
}
