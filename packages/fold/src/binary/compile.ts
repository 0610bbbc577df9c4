// Lays out a graph of types as assembly/binary/schema.ts reads it.
import {
  Logical,
  MEMBER_WORDS,
  type Shape,
  Trait,
  TYPE_WORDS,
  type Wire,
} from "../../assembly/binary/codes.ts";

/** Members with a smaller number are found in a table, and the others by bisection. */
const TABLE_LENGTH_MAX = 256;
/** The 64th bit says that a message has more required fields than these. */
const BITS = 63;

/** A type of Avro or Protobuf. assembly/binary/schema.ts explains the fields. */
export interface SchemaType {
  readonly shape: Shape;
  readonly logical?: Logical;
  readonly size?: number;
  readonly scale?: number;
  /** Members that have ids are in the order of their ids. */
  readonly members?: SchemaMember[];
}

export interface SchemaMember {
  readonly type?: SchemaType;
  readonly name?: string;
  readonly label?: string;
  readonly id?: number;
  readonly wire?: Wire;
  readonly traits?: number;
  readonly oneof?: number;
  readonly isRequired?: boolean;
  /** Whether a second value of the field is merged into the first. */
  readonly merges?: boolean;
}

export function compileSchema(root: SchemaType): Uint8Array {
  const types = new Set([root]);
  const starts = new Map<SchemaType, number>();
  let length = 0;
  for (const type of types) {
    const { members = [] } = type;
    starts.set(type, length);
    length += TYPE_WORDS + members.length * MEMBER_WORDS + tableLengthOf(members);
    for (const member of members) if (member.type) types.add(member.type);
  }

  // A merge only matters to the check of required fields.
  const hasRequired = [...types].some(({ members }) => members?.some(({ isRequired }) => isRequired));
  const words = new Int32Array(length);
  const texts: Buffer[] = [];
  let textAt = 4 * length;
  const place = (text: string | undefined, from: number): number[] => {
    if (text === undefined) return [0, -1];
    const bytes = Buffer.from(text);
    texts.push(bytes);
    textAt += bytes.length;
    return [textAt - bytes.length - 4 * from, bytes.length];
  };

  for (const [{ shape, logical = Logical.None, size = 0, scale = 0, members = [] }, start] of starts) {
    const required = members.filter(({ isRequired }) => isRequired);
    const noted = [
      ...required,
      ...members.filter((each) => hasRequired && each.merges && !each.isRequired),
    ].slice(0, BITS);
    const requiredBits = halvesOf((1n << BigInt(Math.min(required.length, BITS + 1))) - 1n);
    const tableLength = tableLengthOf(members);
    words.set([shape, logical, size, scale, members.length, tableLength, ...requiredBits], start);
    const table = start + TYPE_WORDS + members.length * MEMBER_WORDS;
    for (const [index, member] of members.entries()) {
      const { type = root, name, label, id = -1, wire = 0, traits = 0, oneof = 0 } = member;
      const at = start + TYPE_WORDS + index * MEMBER_WORDS;
      const references = [
        4 * (starts.get(type)! - at),
        4 * (start - at),
        ...place(name, at),
        ...place(label, at),
      ];
      const bit = halvesOf(noted.includes(member) ? 1n << BigInt(noted.indexOf(member)) : 0n);
      const unnoted = member.isRequired && !noted.includes(member) ? Trait.RequiredWithoutBit : 0;
      words.set([...references, id, (id << 3) | wire, ...bit, type.shape, traits | unnoted, oneof], at);
      if (id >= 0 && id < tableLength) words[table + id] = 4 * (at - start);
    }
  }
  // The padding keeps the next schema aligned.
  return Buffer.concat([new Uint8Array(words.buffer), ...texts], Math.ceil(textAt / 8) * 8);
}

function tableLengthOf(members: readonly SchemaMember[]): number {
  return Math.min(Math.max((members.at(-1)?.id ?? -1) + 1, 0), TABLE_LENGTH_MAX);
}

function halvesOf(bits: bigint): number[] {
  return [bits, bits >> 32n].map((half) => Number(BigInt.asIntN(32, half)));
}
