// A compiled schema is a graph of types in one block of memory, which src/binary/compile.ts lays out. Its references are
// relative, so the host only has to copy it here:
//
//   Type | its Members | for a message, the offsets of its members by field number | the next Type ... | names

import { PathNode } from "../paths";
import { Logical, MEMBER_WORDS, Shape, Trait, TYPE_WORDS } from "./codes";

/** Receives an element of an array, which has no paths below it. */
export const elementNode = new PathNode();
/** A message that is read against this node gives its field `soleMember` to `soleTarget`, and skips the others. */
export const soleNode = new PathNode();
let soleMember: Member | null = null;
let soleTarget: PathNode | null = null;

/** Children are searched one by one, so a map with more keys than this shows only the first of them. */
const DISCOVERED_CHILDREN_MAX = 2000;

export let isDiscovering = false;

/** Makes the readers add every path that they meet. */
export function addEveryPath(): void {
  isDiscovering = true;
}

export function childOf(node: PathNode, name: usize, length: i32): PathNode | null {
  const adds = isDiscovering && node != elementNode && node.childCount < DISCOVERED_CHILDREN_MAX;
  return adds ? node.ensureChild(name, length) : node.findChild(name, length);
}

export class Type {
  shape: Shape = 0;
  logical: Logical = 0;
  /** The bytes of a fixed, the units in a second of a timestamp, or the default of an enum. */
  size: i32 = 0;
  scale: i32 = 0;
  count: u32 = 0;
  private tableLength: u32 = 0;
  /** The bits of the required fields. The highest belongs to no field, and is set if some have none. */
  required: u64 = 0;
  private boundTo: PathNode | null = null;
  private firstWanted: Member | null = null;

  memberAt(index: u32): Member {
    return changetype<Member>(changetype<usize>(this) + 4 * (TYPE_WORDS + index * MEMBER_WORDS));
  }

  indexOf(member: Member): u32 {
    return <u32>(changetype<usize>(member) - changetype<usize>(this.memberAt(0))) / (4 * MEMBER_WORDS);
  }

  /** Finds a Protobuf field or symbol by its number. */
  @inline
  find(id: i32): Member | null {
    if (<u32>id >= this.tableLength) return this.search(id);
    const offset = load<u32>(changetype<usize>(this.memberAt(this.count)) + 4 * id);
    return offset == 0 ? null : changetype<Member>(changetype<usize>(this) + offset);
  }

  private search(id: i32): Member | null {
    for (let low: u32 = 0, high = this.count; low < high;) {
      const middle = (low + high) >> 1;
      const member = this.memberAt(middle);
      if (member.id == id) return member;
      if (member.id < id) low = middle + 1;
      else high = middle;
    }
    return null;
  }

  /**
   * Sets each member's `node` for a value at `node`, and returns the first member that has one. A type may occur within
   * itself, so a reader calls this again after it has read a member.
   */
  @inline
  bind(node: PathNode): Member | null {
    if (this.boundTo != node) this.rebind(node);
    return this.firstWanted;
  }

  /** Prepares a read against `soleNode`. */
  bindSole(member: Member, target: PathNode): void {
    soleMember = member;
    soleTarget = target;
    this.rebind(soleNode);
  }

  private rebind(node: PathNode): void {
    this.boundTo = node;
    this.firstWanted = null;
    for (let index: u32 = 0; index < this.count; index++) {
      const member = this.memberAt(index);
      if (node == soleNode) member.node = member == soleMember ? soleTarget : null;
      else if (member.has(Trait.Inline)) member.node = node;
      else member.node = member.nameLength < 0 ? null : childOf(node, member.name, member.nameLength);
      if (member.node == null) continue;
      member.nextWanted = this.firstWanted;
      this.firstWanted = member;
    }
  }
}

/** A field, a symbol, a union's branch, or the items of an array or a map. */
export class Member {
  private typeOffset: i32 = 0;
  private ownerOffset: i32 = 0;
  private nameOffset: i32 = 0;
  /** Negative if no path leads to the member. */
  nameLength: i32 = 0;
  private labelOffset: i32 = 0;
  labelLength: i32 = 0;
  id: i32 = 0;
  tag: u32 = 0;
  /** Stands for the field in a set of those that a message has had. It is 0 if the field needs no such note. */
  bit: u64 = 0;
  /** The shape of `type`, which saves a load. */
  shape: Shape = 0;
  private traits: i32 = 0;
  /** Counts from 1. */
  oneof: i32 = 0;
  node: PathNode | null = null;
  nextWanted: Member | null = null;

  get type(): Type {
    return changetype<Type>(changetype<usize>(this) + this.typeOffset);
  }

  get owner(): Type {
    return changetype<Type>(changetype<usize>(this) + this.ownerOffset);
  }

  /** The owner's next member, if it has one. */
  get following(): Member {
    return changetype<Member>(changetype<usize>(this) + 4 * MEMBER_WORDS);
  }

  get name(): usize {
    return changetype<usize>(this) + this.nameOffset;
  }

  /** What is wrong with a value that gives the field another wire type. */
  get label(): usize {
    return changetype<usize>(this) + this.labelOffset;
  }

  /** Whether it has any of `traits`. */
  has(traits: i32): bool {
    return (this.traits & traits) != 0;
  }
}
