// Reads Protobuf's wire format. It validates every field, and writes out those that have a node.
//
// A message's nodes are first given their defaults. Each field then overwrites its node, or adds to it if it is repeated
// or is a message, which is how Protobuf merges.

import { byteAt, Bytes } from "../bytes";
import { FAILED } from "../json/failure";
import { body, PathNode } from "../paths";
import { noteEmptyArray, noteEvent, Span } from "../reader";
import { Kind, Value } from "../value";
import { Damage, Logical, Shape, Spelling, Trait, Wire } from "./codes";
import {
  checkText,
  isAsciiRun,
  isShortAscii,
  damaged,
  DECIMAL_BYTES_MAX,
  rangeOf,
  readVarint,
  varint,
} from "./input";
import { childOf, elementNode, Member, soleNode, Type } from "./schema";
import { append, isFull, isOverfull, writeByHost, writeInstant, writeScalar, written } from "./values";

const DEPTH_MAX = 100;
const FIELDS_MAX = 1_000_000;
/** Stands for the end tag in bytes that have been validated, which may or may not be a group. */
const ANY_END: u32 = 1;
/** Marks a span's `type` as a Member: the event is that field of the message in the span. */
const IS_MEMBER: usize = 1;
/** Parts are the scalars of the fields 1 to 3 of a map entry or of a well-known type, a word each. */
const PARTS = 3;
/** The tags of a map entry of strings. */
const KEY_TAG = (1 << 3) | Wire.Sized;
const VALUE_TAG = (2 << 3) | Wire.Sized;

/** The field that had the wrong wire type. */
export let mismatch: Member | null = null;
let fieldsLeft = 0;
/** The scalar that was read last. */
let scalar: u64 = 0;
const entryParts = memory.data(8 * PARTS, 8);
const entryKey = new Value();
const foundFields = new Bytes();

export function readProtobuf(start: usize, end: usize, type: Type, node: PathNode): usize {
  fieldsLeft = FIELDS_MAX;
  reset(type, node);
  return readMessage(start, end, type, node, 0, 0, false);
}

export function readProtobufEvent(event: Span): void {
  if (event.type == 0) return;
  fieldsLeft = FIELDS_MAX;
  const member = changetype<Member>(event.type & ~IS_MEMBER);
  const isMember = (event.type & IS_MEMBER) != 0;
  const type = isMember ? member.owner : changetype<Type>(event.type);
  const node = isMember ? soleNode : body;
  if (isMember) type.bindSole(member, body);
  reset(type, node);
  readMessage(event.start, event.end, type, node, 0, ANY_END, true);
}

/** Gives `node` the value of an empty message. */
function reset(type: Type, node: PathNode): void {
  node.visit();
  node.value.kind = Kind.Opaque;
  if (type.logical != Logical.None) {
    node.parts = isOverfull() ? entryParts : written.extend(8 * PARTS);
    clearParts(node.parts);
  }
  let next = type.bind(node);
  while (next != null) {
    const field: Member = next;
    next = field.nextWanted;
    const child = changetype<PathNode>(field.node);
    child.visit();
    if (field.has(Trait.Map)) child.value.kind = Kind.Opaque;
    else if (field.has(Trait.Repeated)) child.value.set(child == elementNode ? Kind.Opaque : Kind.List, 0, 0);
    else if (!field.has(Trait.Implicit)) child.value.kind = Kind.Null;
    else if (field.shape != Shape.Message) writeScalar(child.value, field.type, field.type.size);
    else {
      // Only a map entry has such a field, and it has no other that is wanted.
      reset(field.type, child);
      return writeParts(field.type, child);
    }
  }
}

function clearParts(parts: usize): void {
  v128.store(parts, i64x2.splat(0));
  store<u64>(parts, 0, 16);
}

/** Merges a message into `node`. */
function readMessage(
  at: usize,
  end: usize,
  type: Type,
  node: PathNode,
  depth: i32,
  endTag: u32,
  isMerged: bool,
): usize {
  const parts = type.logical != Logical.None ? node.parts : 0;
  const after = readFields(
    at,
    end,
    type,
    type.bind(node) != null ? node : null,
    depth,
    endTag,
    isMerged,
    parts,
  );
  if (after == FAILED) return FAILED;
  if (parts != 0) writeParts(type, node);
  if (node.spreads) noteFields(at, after, type, node);
  return after;
}

function writeParts(type: Type, node: PathNode): void {
  if (type.logical == Logical.None || isOverfull()) return;
  const first = load<i64>(node.parts);
  const second = load<i32>(node.parts, 8);
  const third = load<i32>(node.parts, 16);
  if (type.logical == Logical.Instant) writeInstant(node.value, first, second, false);
  else if (type.logical == Logical.Duration) writeByHost(node.value, Spelling.Duration, first, second);
  else if (type.logical == Logical.Decimal) writeByHost(node.value, Spelling.Decimal, first, third);
  else writeByHost(node.value, Spelling.CalendarDate, <i32>first, second, third);
}

/** On the path of `each`, only a message's end shows which lists are empty, and which objects it has. */
function noteFields(start: usize, end: usize, type: Type, node: PathNode): void {
  let next = type.bind(node);
  while (next != null) {
    const field: Member = next;
    next = field.nextWanted;
    const child = changetype<PathNode>(field.node);
    if (child.value.kind == Kind.List && child.value.length == 0) noteEmptyArray();
    else if (child.value.kind == Kind.Opaque && child.holdsEvents && child != node)
      noteEvent(start, end, changetype<usize>(field) | IS_MEMBER);
  }
}

/**
 * Reads up to `end`, or up to `endTag` unless that is 0. If `isMerged`, an earlier message may have had the required
 * fields. The scalars go to `parts` too, unless that is 0.
 */
function readFields(
  at: usize,
  end: usize,
  type: Type,
  node: PathNode | null,
  depth: i32,
  endTag: u32,
  isMerged: bool,
  parts: usize,
): usize {
  if (depth > DEPTH_MAX) return damaged(Damage.TooDeep);
  const start = at;
  let seen: u64 = 0;
  while (true) {
    if (at >= end) {
      if (endTag > ANY_END) return damaged(Damage.CutShort);
      break;
    }
    if ((at = readTag(at, end)) == FAILED) return FAILED;
    const tag = <u32>varint;
    const field = type.find(tag >> 3);
    if (field == null || field.tag != tag) {
      if (tag == endTag || (endTag == ANY_END && (tag & 7) == Wire.EndGroup)) break;
      if ((at = readUnexpected(at, end, tag, field, node, depth)) == FAILED) return FAILED;
      continue;
    }

    const child = node != null && type.bind(node) != null ? field.node : null;
    if (field.shape == Shape.Message) {
      if (node != null && field.oneof != 0) choose(field, node);
      const merges = field.bit != 0 && (isMerged || (seen & field.bit) != 0);
      at = readNested(at, end, field, child, depth, merges);
      if (at == FAILED) return FAILED;
    } else {
      at = field.shape == Shape.String ? readString(at, end) : readScalar(at, end, tag & 7, field.type);
      if (at == FAILED) return FAILED;
      if (parts != 0) store<u64>(parts + 8 * (field.id - 1), scalar);
      if (field.has(Trait.Closed) && field.type.find(<i32>scalar) == null) continue;
      if (node != null && field.oneof != 0) choose(field, node);
      if (child != null) takeScalar(field, child);
    }
    seen |= field.bit;
  }
  const missing = type.required & ~seen;
  if (isMerged || missing == 0) return at;
  return missing << 1 == 0 && hasRequiredWithoutBit(start, at, type) ? at : damaged(Damage.NoRequired);
}

/** Goes over a valid message again. `skipMessage` may have passed its first fields, but those that are required have bits. */
function hasRequiredWithoutBit(at: usize, end: usize, type: Type): bool {
  const found = foundFields.reset(type.count);
  memory.fill(found, 0, type.count);
  const fieldsAfter = fieldsLeft;
  fieldsLeft = FIELDS_MAX;
  while (at < end) {
    at = readTag(at, end);
    const tag = <u32>varint;
    if ((tag & 7) == Wire.EndGroup) break;
    at = skip(at, end, tag, 0);
    const field = type.find(tag >> 3);
    if (field == null || field.tag != tag) continue;
    if (!field.has(Trait.Closed) || field.type.find(<i32>scalar) != null)
      store<u8>(found + type.indexOf(field), 1);
  }
  fieldsLeft = fieldsAfter;
  for (let index: u32 = 0; index < type.count; index++)
    if (type.memberAt(index).has(Trait.RequiredWithoutBit) && load<u8>(found + index) == 0) return false;
  return true;
}

/** A shortcut for the usual fields of a message that has no node. It leaves the rest to `readFields`. */
function skipMessage(at: usize, end: usize, type: Type, depth: i32): usize {
  while (at + 2 <= end && depth < DEPTH_MAX && fieldsLeft > 0) {
    const tag = <u32>load<u8>(at);
    const field = type.find(tag >> 3);
    if (tag >= 0x80 || field == null || field.tag != tag || field.bit != 0) break;
    const second = <usize>load<u8>(at, 1);
    const wire = tag & 7;
    if (wire != Wire.Sized) {
      const after = wire == Wire.Fixed64 ? at + 9 : at + 2;
      if (wire > <u32>Wire.Sized || after > end || (second >= 0x80 && wire != Wire.Fixed64)) break;
      fieldsLeft--;
      at = after;
      continue;
    }
    const after = at + 2 + second;
    if (after > end || second >= 0x80) break;
    fieldsLeft--;
    if (field.shape == Shape.String) {
      if (!isShortAscii(at + 2, after) && checkText(at + 2, after) == FAILED) return FAILED;
    } else if (field.shape == Shape.Message && !skipsStringEntry(at + 2, after, field)) {
      if (skipMessage(at + 2, after, field.type, depth + i32(!field.has(Trait.Map))) == FAILED) return FAILED;
    }
    at = after;
  }
  if (at == end && type.required == 0 && depth <= DEPTH_MAX) return end;
  return readFields(at, end, type, null, depth, 0, false, 0);
}

/** A shortcut for a map entry of two short ASCII strings, in their order. Returns false for any other message. */
function skipsStringEntry(at: usize, end: usize, field: Member): bool {
  if (!field.has(Trait.Map) || byteAt(at) != KEY_TAG || fieldsLeft < 2) return false;
  const value = at + 2 + byteAt(at + 1);
  if (value + 2 > end || byteAt(value) != VALUE_TAG || value + 2 + byteAt(value + 1) != end) return false;
  const key = field.type.memberAt(0);
  // Both lengths are a single byte if they are ASCII too.
  if (key.shape != Shape.String || key.following.shape != Shape.String || !isAsciiRun(at, end)) return false;
  fieldsLeft -= 2;
  return true;
}

function readTag(at: usize, end: usize): usize {
  if (--fieldsLeft < 0) return damaged(Damage.TooManyFields);
  at = readVarint(at, end);
  return at != FAILED && varint - 8 > <u64>u32.MAX_VALUE - 8 ? damaged(Damage.BadTag) : at;
}

/** Unsets the other fields of a oneof. The message's type must be bound to `node`. */
function choose(chosen: Member, node: PathNode): void {
  // In a google.protobuf.Value all fields share the node, so its kind tells which of them was set.
  if (chosen.node == node && chosen.shape == Shape.Message) {
    if (node.value.kind == (chosen.type.memberAt(0).has(Trait.Map) ? Kind.Opaque : Kind.List)) return;
  }
  let next = chosen.owner.bind(node);
  while (next != null) {
    const field: Member = next;
    next = field.nextWanted;
    if (field.oneof != chosen.oneof || field == chosen) continue;
    const child = changetype<PathNode>(field.node);
    child.visit();
    child.value.kind = Kind.Null;
  }
}

function takeScalar(field: Member, node: PathNode): void {
  if (!field.has(Trait.Repeated)) return writeScalar(node.value, field.type, scalar);
  if (node.spreads) {
    node.value.length = 1;
    if (node.holdsEvents) noteEvent(0, 0);
  } else if (!isFull(node.value)) {
    writeScalar(elementNode.value, field.type, scalar);
    append(node.value, elementNode.value);
  }
}

/** Reads a field whose type is a message. */
function readNested(
  at: usize,
  end: usize,
  field: Member,
  node: PathNode | null,
  depth: i32,
  isMerged: bool,
): usize {
  let endTag: u32 = 0;
  if ((field.tag & 7) == Wire.StartGroup) {
    endTag = field.tag + 1;
  } else {
    if ((at = readLength(at, end)) == FAILED) return FAILED;
    end = at + <usize>varint;
  }
  // A map's entries are no level of nesting.
  if (!field.has(Trait.Map)) depth++;
  if (node == null && endTag == 0 && !isMerged)
    return skipsStringEntry(at, end, field) ? end : skipMessage(at, end, field.type, depth);
  if (node == null || (node == elementNode && field.has(Trait.Repeated | Trait.Map)))
    return readFields(at, end, field.type, null, depth, endTag, isMerged, 0);
  if (field.has(Trait.Map)) return readEntry(at, end, field.type, node, depth);
  if (field.has(Trait.Repeated)) return readElement(at, end, field.type, node, depth, endTag);
  if (node.value.kind == Kind.Null) reset(field.type, node);
  return readMessage(at, end, field.type, node, depth, endTag, isMerged);
}

function readElement(at: usize, end: usize, type: Type, list: PathNode, depth: i32, endTag: u32): usize {
  const isSkipped = list.spreads ? list.holdsEvents : isFull(list.value);
  const node = list.spreads ? list : elementNode;
  if (!isSkipped) reset(type, node);
  const after = isSkipped
    ? readFields(at, end, type, null, depth, endTag, false, 0)
    : readMessage(at, end, type, node, depth, endTag, false);
  if (list.holdsEvents) noteEvent(at, after, changetype<usize>(type));
  if (list.spreads) list.value.set(Kind.List, 0, 1);
  else if (!isSkipped) append(list.value, node.value);
  return after;
}

/** An entry's key may follow its value, so a wanted entry is read twice. */
function readEntry(at: usize, end: usize, type: Type, map: PathNode, depth: i32): usize {
  const value = type.memberAt(1);
  clearParts(entryParts);
  store<u64>(entryParts, value.type.size, 8);
  if (readFields(at, end, type, null, depth, 0, false, entryParts) == FAILED) return FAILED;
  if (isOverfull() || (value.has(Trait.Closed) && value.type.find(load<i32>(entryParts, 8)) == null))
    return end;
  writeScalar(entryKey, type.memberAt(0).type, load<u64>(entryParts));
  const child = childOf(map, entryKey.start, entryKey.length);
  if (child == null) return end;
  const fieldsAfter = fieldsLeft;
  fieldsLeft = FIELDS_MAX;
  reset(type, child);
  readMessage(at, end, type, child, depth, 0, true);
  fieldsLeft = fieldsAfter;
  if (child.holdsEvents && child.value.kind == Kind.Opaque) noteEvent(at, end, changetype<usize>(type));
  return end;
}

/** Reads a field that is unknown, is packed, or has the wrong wire type. */
function readUnexpected(
  at: usize,
  end: usize,
  tag: u32,
  field: Member | null,
  node: PathNode | null,
  depth: i32,
): usize {
  if (field == null) return skip(at, end, tag, depth);
  if ((tag & 7) == Wire.Sized && field.has(Trait.Repeated) && field.shape != Shape.Message)
    return readPacked(at, end, field, node != null && field.owner.bind(node) != null ? field.node : null);
  if (field.has(Trait.Lenient)) return skip(at, end, tag, depth);
  // If it were skipped, the field would have its default, and all values would be one key.
  mismatch = field;
  return damaged(Damage.Mismatch);
}

function readPacked(at: usize, end: usize, field: Member, node: PathNode | null): usize {
  if ((at = readLength(at, end)) == FAILED) return FAILED;
  end = at + <usize>varint;
  const wire = field.tag & 7;
  while (at < end) {
    at = wire == Wire.Varint && node == null ? readVarint(at, end) : readScalar(at, end, wire, field.type);
    if (at == FAILED) return FAILED;
    if (node != null && (!field.has(Trait.Closed) || field.type.find(<i32>scalar) != null))
      takeScalar(field, node);
  }
  return at;
}

function skip(at: usize, end: usize, tag: u32, depth: i32): usize {
  if ((tag & 7) != Wire.StartGroup) return readScalar(at, end, tag & 7, null);
  if (depth >= DEPTH_MAX) return damaged(Damage.TooDeep);
  while ((at = readTag(at, end)) != FAILED && <u32>varint != tag + 1) {
    if ((at = skip(at, end, <u32>varint, depth + 1)) == FAILED) break;
  }
  return at;
}

function readScalar(at: usize, end: usize, wire: Wire, type: Type | null): usize {
  if (wire == Wire.Varint) {
    at = readVarint(at, end);
    scalar = varint;
    return at;
  }
  if (wire == Wire.Sized) {
    if ((at = readLength(at, end)) == FAILED) return FAILED;
    if (varint > DECIMAL_BYTES_MAX && type != null && type.logical == Logical.Decimal)
      return damaged(Damage.LongDecimal);
    scalar = rangeOf(at, at + <usize>varint);
    return at + <usize>varint;
  }
  if (wire != Wire.Fixed32 && wire != Wire.Fixed64) return damaged(Damage.BadTag);
  scalar = load<u64>(at);
  at += wire == Wire.Fixed32 ? 4 : 8;
  return at > end ? damaged(Damage.CutShort) : at;
}

function readString(at: usize, end: usize): usize {
  if ((at = readLength(at, end)) == FAILED) return FAILED;
  scalar = rangeOf(at, at + <usize>varint);
  return checkText(at, at + <usize>varint);
}

function readLength(at: usize, end: usize): usize {
  at = readVarint(at, end);
  return at != FAILED && varint > <u64>(end - at) ? damaged(Damage.BadLength) : at;
}
