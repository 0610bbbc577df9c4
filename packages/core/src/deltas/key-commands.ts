// Commands on Redis clients' keys, and their columns. proto/keys.proto says what each verb and field means.
import { pb } from "@sketchd/proto";
import { type Hashes, hashesFrom } from "@sketchd/sketch";

const { Verb } = pb.KeyCommand;
/** A verb, and three numbers below 2^21. */
const FRAMING_BYTES_MAX = 10;
const OPTION_BYTES_MAX = 96;

/** A plain object with no buffer of its own, since a pipeline makes one for each command. */
export interface KeyCommand extends Pick<pb.KeyCommand.$Properties, "filter" | "conditions" | "expiresAt"> {
  readonly verb: pb.KeyCommand.Verb;
  /** Keys are binary, so each byte is one character. */
  readonly key: string;
  readonly hashes?: Hashes;
  /** The encoded Hll of HLL_MERGE and HLL_SET. */
  readonly state?: Uint8Array;
  /** Set for a BLOOM_ADD in the log, except in format 1. */
  readonly held?: Uint8Array;
}

export type KeyReply = Readonly<
  Pick<pb.KeyReply, "kind" | "done" | "count" | "data" | "expiresAt" | "filter">
>;

export function isWrite({ verb }: KeyCommand): boolean {
  return verb >= Verb.HLL_ADD;
}

export function takesState(verb: pb.KeyCommand.Verb): boolean {
  return verb === Verb.HLL_MERGE || verb === Verb.HLL_SET;
}

export function dataBytesOf({ hashes, state }: KeyCommand): number {
  return (hashes?.byteLength ?? 0) + (state?.length ?? 0);
}

/** An upper bound on what the command adds to its columns. */
export function packedBytesOf(command: KeyCommand): number {
  const heldBytes = command.verb === Verb.BLOOM_ADD ? (command.hashes?.length ?? 0) / 2 : 0;
  const optionBytes = hasOptions(command) ? OPTION_BYTES_MAX : 0;
  return FRAMING_BYTES_MAX + command.key.length + dataBytesOf(command) + heldBytes + optionBytes;
}

/** A command that was unpacked has nulls and an empty list for the options that it lacks. */
function hasOptions({ state, filter, conditions, expiresAt }: KeyCommand): boolean {
  return Boolean(state ?? filter ?? conditions?.length) || typeof expiresAt === "number";
}

export function packCommands(commands: readonly KeyCommand[]): pb.KeyColumns.$Properties {
  const verbs = new Uint8Array(commands.length);
  const hashes = new Uint32Array(commands.reduce((sum, each) => sum + (each.hashes?.length ?? 0), 0));
  const held = new Uint8Array(commands.reduce((sum, each) => sum + (each.held?.length ?? 0), 0));
  const [keyLengths, hashCounts, optionIndexes]: [number[], number[], number[]] = [[], [], []];
  const options: pb.KeyCommand.$Properties[] = [{}];
  let [hashesEnd, heldEnd] = [0, 0];
  commands.forEach((command, index) => {
    verbs[index] = command.verb;
    keyLengths.push(command.key.length);
    hashCounts.push((command.hashes?.length ?? 0) / 2);
    if (command.hashes) hashesEnd = append(hashes, hashesEnd, command.hashes);
    if (command.held) heldEnd = append(held, heldEnd, command.held);
    optionIndexes.push(hasOptions(command) ? addOptions(options, command) : 0);
  });
  return {
    verbs,
    keys: Buffer.from(commands.map(({ key }) => key).join(""), "latin1"),
    keyLengths,
    hashes: new Uint8Array(hashes.buffer),
    hashCounts,
    optionIndexes,
    options,
    held,
  };
}

/** Most commands have one hash, for which `set` is slower than a loop. */
function append<List extends Uint8Array | Uint32Array>(list: List, end: number, more: List): number {
  for (let at = 0; at < more.length; at++) list[end + at] = more[at]!;
  return end + more.length;
}

/** Returns their index. A command shares the last ones if they are the same. */
function addOptions(
  all: pb.KeyCommand.$Properties[],
  { state, filter, conditions, expiresAt }: KeyCommand,
): number {
  const last = all.at(-1)!;
  if (
    last.data !== state ||
    last.filter !== filter ||
    last.conditions !== conditions ||
    last.expiresAt !== expiresAt
  )
    all.push({ data: state, filter, conditions, expiresAt });
  return all.length - 1;
}

/** Reads the commands of a batch or a request. They share no memory with it. Throws if they are malformed. */
export function unpackCommands({ commands, columns }: pb.KeyBatch | pb.KeyRequest): KeyCommand[] {
  return columns ? fromColumns(columns as pb.KeyColumns) : (commands as pb.KeyCommand[]).map(fromFormat1);
}

function fromColumns(columns: pb.KeyColumns): KeyCommand[] {
  const { verbs, keyLengths, hashCounts, optionIndexes } = columns;
  const keys = Buffer.from(columns.keys).toString("latin1");
  const allHashes = wholeHashesFrom(columns.hashes);
  const allHeld = columns.held.length > 0 ? new Uint8Array(columns.held) : undefined;
  const commands: KeyCommand[] = [];
  let [keysEnd, hashesEnd, heldEnd] = [0, 0, 0];
  for (let index = 0; index < verbs.length; index++) {
    const verb: pb.KeyCommand.Verb = verbs[index]!;
    const count = hashCounts[index]!;
    const options = columns.options[optionIndexes[index]!];
    if (!options) throw new Error("a command's options are missing");
    commands.push({
      verb,
      key: keys.slice(keysEnd, (keysEnd += keyLengths[index]!)),
      hashes: allHashes.subarray(hashesEnd, (hashesEnd += 2 * count)),
      state: takesState(verb) ? new Uint8Array(options.data!) : undefined,
      filter: options.filter,
      conditions: options.conditions,
      expiresAt: options.expiresAt,
      held: verb === Verb.BLOOM_ADD ? allHeld?.subarray(heldEnd, (heldEnd += count)) : undefined,
    });
  }
  if (keysEnd !== keys.length || hashesEnd !== allHashes.length || heldEnd !== columns.held.length)
    throw new Error("the columns of the commands differ in length");
  return commands;
}

function fromFormat1({ verb, key, data, filter, conditions, expiresAt }: pb.KeyCommand): KeyCommand {
  const content = takesState(verb) ? { state: new Uint8Array(data) } : { hashes: wholeHashesFrom(data) };
  return { verb, key: Buffer.from(key).toString("latin1"), ...content, filter, conditions, expiresAt };
}

function wholeHashesFrom(bytes: Uint8Array): Hashes {
  if (bytes.length % 8 !== 0) throw new Error("a hash is cut short");
  return hashesFrom(bytes);
}
