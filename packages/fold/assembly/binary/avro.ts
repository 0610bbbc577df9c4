// Reads Avro's binary encoding. It validates every value, and writes out those that have a node.

import { byteAt } from "../bytes";
import { FAILED } from "../json/failure";
import { eventDepth } from "../limits";
import { PathNode } from "../paths";
import { noteEmptyArray, noteEvent } from "../reader";
import { Kind } from "../value";
import { Damage, Logical, Shape } from "./codes";
import {
  checkText,
  isAsciiRun,
  isShortAscii,
  damaged,
  DECIMAL_BYTES_MAX,
  rangeOf,
  readVarint,
  unzigzag,
  varint,
} from "./input";
import { childOf, elementNode, Member, Type } from "./schema";
import { append, isFull, writeScalar } from "./values";

/** An item takes at least a byte, unless it is a null or an empty record. A value may have this many empty items. */
const EMPTY_ITEMS_MAX = 1024;
/** Records of empty records can have any number of fields in no bytes, so a value's length bounds them too. */
const EMPTY_FIELDS_MAX = 4096;
const FIELDS_PER_BYTE_MAX = 16;

let itemsLeft: i64 = 0;
let fieldsLeft: i64 = 0;

/** Reads an event of a value that has been validated, and so has met the limits as a whole. */
export function readAvroEvent(start: usize, end: usize, type: Type, node: PathNode): void {
  itemsLeft = fieldsLeft = i64.MAX_VALUE;
  readValue(start, end, type, node, 0);
}

export function readAvro(start: usize, end: usize, type: Type, node: PathNode): usize {
  itemsLeft = <i64>(end - start) + EMPTY_ITEMS_MAX;
  fieldsLeft = <i64>(end - start) * FIELDS_PER_BYTE_MAX + EMPTY_FIELDS_MAX;
  const at = readValue(start, end, type, node, 0);
  return at == FAILED || at == end ? at : damaged(Damage.LeftOver);
}

function readValue(at: usize, end: usize, type: Type, node: PathNode | null, depth: i32): usize {
  while (type.shape == Shape.Union) {
    if ((at = readIndex(at, end, type, Damage.BadUnion)) == FAILED) return FAILED;
    type = type.memberAt((<u32>varint) >> 1).type;
  }
  let bits: u64 = 0;
  switch (type.shape) {
    case Shape.Null:
      break;
    case Shape.String:
      if ((at = readString(at, end)) == FAILED) return FAILED;
      bits = rangeOf(at - ((<usize>varint) >> 1), at);
      break;
    case Shape.Boolean:
      if (at >= end) return damaged(Damage.CutShort);
      bits = byteAt(at++);
      if (bits > 1) return damaged(Damage.BadBoolean);
      break;
    case Shape.Int:
      at = readInt(at, end);
      bits = varint;
      break;
    case Shape.Long:
      at = readVarint(at, end);
      bits = varint;
      break;
    case Shape.Enum:
      at = readIndex(at, end, type, Damage.BadEnum);
      bits = varint >> 1;
      break;
    case Shape.Float:
    case Shape.Double:
      bits = load<u64>(at);
      at += type.shape == Shape.Float ? 4 : 8;
      if (at > end) return damaged(Damage.BadLength);
      break;
    case Shape.Array:
    case Shape.Map:
    case Shape.Record:
      if (depth >= eventDepth) return damaged(Damage.TooDeep);
      if (node != null) return readWanted(at, end, type, node, depth);
      return type.shape == Shape.Record
        ? skipRecord(at, end, type, depth + 1)
        : skipItems(at, end, type, depth + 1);
    default: {
      let length = type.shape == Shape.Fixed ? <u32>type.size : <u32>(end - at);
      if (type.shape == Shape.Bytes) {
        if ((at = readInt(at, end)) == FAILED) return FAILED;
        length = <u32>unzigzag(varint);
      }
      if (length > <u32>(end - at)) return damaged(Damage.BadLength);
      if (type.logical == Logical.Decimal && length > DECIMAL_BYTES_MAX) return damaged(Damage.LongDecimal);
      bits = rangeOf(at, at + length);
      at += length;
    }
  }
  if (node != null && at != FAILED) writeScalar(node.value, type, bits);
  return at;
}

/** Reads an array, a map or a record that has a node. */
function readWanted(at: usize, end: usize, type: Type, node: PathNode, depth: i32): usize {
  node.value.kind = Kind.Opaque;
  if (node == elementNode) return readValue(at, end, type, null, depth);
  if (type.shape == Shape.Array) node.value.set(Kind.List, 0, 0);
  else if (node.holdsEvents) return skipEvent(at, end, type, depth);
  return type.shape == Shape.Record
    ? readRecord(at, end, type, node, depth + 1)
    : readItems(at, end, type, node, depth + 1);
}

function skipEvent(at: usize, end: usize, type: Type, depth: i32): usize {
  const after = readValue(at, end, type, null, depth);
  noteEvent(at, after, changetype<usize>(type));
  return after;
}

function readRecord(at: usize, end: usize, type: Type, node: PathNode, depth: i32): usize {
  const count = type.count;
  if ((fieldsLeft -= count) < 0) return damaged(Damage.TooLarge);
  for (let index: u32 = 0; index < count && at != FAILED; index++) {
    const field = type.memberAt(index);
    const child = type.bind(node) != null ? field.node : null;
    if (child != null) child.visit();
    // The commonest fields that are skipped save a call.
    if (child != null) at = readValue(at, end, field.type, child, depth);
    else if (field.shape == Shape.String) at = skipString(at, end);
    else if (field.shape == Shape.Long) at = readVarint(at, end);
    else if (field.shape == Shape.Int) at = readInt(at, end);
    else at = skipMembers(at, end, field, 1, depth);
  }
  return at;
}

/** Items come in counted blocks, ending with an empty block. */
function readItems(at: usize, end: usize, type: Type, node: PathNode, depth: i32): usize {
  const item = type.memberAt(0).type;
  const isMap = type.shape == Shape.Map;
  for (let isEmpty = true; (at = readBlockCount(at, end)) != FAILED; isEmpty = false) {
    if (varint == 0) {
      if (isEmpty && !isMap && node.spreads) noteEmptyArray();
      break;
    }
    for (let count = <u32>varint; count > 0; count--) {
      if (isMap && (at = readString(at, end)) == FAILED) return FAILED;
      at = isMap ? readEntry(at, end, item, node, depth) : readElement(at, end, item, node, depth);
      if (at == FAILED) return FAILED;
    }
  }
  return at;
}

/** Leaves the number of a block's items in `varint`. A negative count is followed by the block's size. */
function readBlockCount(at: usize, end: usize): usize {
  if ((at = readInt(at, end)) == FAILED) return FAILED;
  const count = unzigzag(varint);
  if (count < 0 && (at = readVarint(at, end)) == FAILED) return FAILED;
  varint = abs(count);
  return (itemsLeft -= abs(count)) < 0 ? damaged(Damage.TooManyItems) : at;
}

/** Reads the value of the map key that ends at `at`. */
function readEntry(at: usize, end: usize, type: Type, map: PathNode, depth: i32): usize {
  const length = (<i32>varint) >> 1;
  const child = childOf(map, at - length, length);
  if (child != null) child.visit();
  return readValue(at, end, type, child, depth);
}

function readElement(at: usize, end: usize, type: Type, array: PathNode, depth: i32): usize {
  if (array.holdsEvents) return skipEvent(at, end, type, depth);
  if (array.spreads) return readValue(at, end, type, array, depth);
  if (isFull(array.value)) return readValue(at, end, type, null, depth);
  at = readValue(at, end, type, elementNode, depth);
  append(array.value, elementNode.value);
  return at;
}

function skipRecord(at: usize, end: usize, type: Type, depth: i32): usize {
  if ((fieldsLeft -= type.count) < 0) return damaged(Damage.TooLarge);
  return skipMembers(at, end, type.memberAt(0), type.count, depth);
}

function skipItems(at: usize, end: usize, type: Type, depth: i32): usize {
  const item = type.memberAt(0);
  const isMap = type.shape == Shape.Map;
  while ((at = readBlockCount(at, end)) != FAILED && varint != 0) {
    for (let count = <u32>varint; count > 0; count--) {
      if (isMap && (at = skipString(at, end)) == FAILED) return FAILED;
      if (item.shape == Shape.String) at = skipString(at, end);
      else if (item.shape == Shape.Record && depth < eventDepth)
        at = skipRecord(at, end, item.type, depth + 1);
      else at = skipMembers(at, end, item, 1, depth);
      if (at == FAILED) return FAILED;
    }
  }
  return at;
}

/** Validates the values of `count` members from `next` on. It leaves the rarer shapes, and most damage, to `readValue`. */
function skipMembers(at: usize, end: usize, next: Member, count: u32, depth: i32): usize {
  for (; count > 0; count--) {
    let member = next;
    next = next.following;
    if (member.shape == Shape.Union) {
      const branch = rotr<u32>(byteAt(at), 1);
      if (branch < min<u32>(member.type.count, 64) && at < end) {
        member = member.type.memberAt(branch);
        at++;
      }
    }
    const shape = member.shape;
    if (shape == Shape.String) at = skipString(at, end);
    else if (shape == Shape.Null) continue;
    else if (shape == Shape.Int) at = readInt(at, end);
    else if (shape == Shape.Long) at = readVarint(at, end);
    else if (shape == Shape.Double && at + 8 <= end) at += 8;
    else if (shape < Shape.Array || depth >= eventDepth) at = readValue(at, end, member.type, null, depth);
    else if (shape == Shape.Record) at = skipRecord(at, end, member.type, depth + 1);
    else {
      const after = skipShortStrings(at, end, member.type);
      at = after != at ? after : skipItems(at, end, member.type, depth + 1);
    }
    if (at == FAILED) break;
  }
  return at;
}

/**
 * A shortcut for an array or a map that is one block of short ASCII strings. Its count and lengths are ASCII too, so all
 * its bytes are checked at once. Returns `start` for any other.
 */
function skipShortStrings(start: usize, end: usize, type: Type): usize {
  if (type.memberAt(0).shape != Shape.String) return start;
  let varints = byteAt(start);
  const items = varints >> 1;
  let at = start + 1;
  for (let left = items << i32(type.shape == Shape.Map); left > 0 && at < end; left--) {
    varints |= byteAt(at);
    at += 1 + (byteAt(at) >> 1);
  }
  if (items > 0 && (at >= end || byteAt(at++) != 0)) return start;
  const isAnyNegative = (varints & 1) != 0;
  if (isAnyNegative || at > end || itemsLeft < items || !isAsciiRun(start, at)) return start;
  itemsLeft -= items;
  return at;
}

/** A shortcut for the usual string, which is small enough to be inlined. */
function skipString(at: usize, end: usize): usize {
  const first = byteAt(at);
  const after = at + 1 + (first >> 1);
  if ((first & 0x81) != 0 || after > end || !isShortAscii(at + 1, after)) return readString(at, end);
  return after;
}

/** Leaves twice the string's length in `varint`. */
function readString(at: usize, end: usize): usize {
  if ((at = readVarint(at, end)) == FAILED) return FAILED;
  // The rotation makes a negative length huge.
  const length = rotr<u64>(varint, 1);
  return length > <u64>(end - at) ? damaged(Damage.BadLength) : checkText(at, at + <usize>length);
}

function readInt(at: usize, end: usize): usize {
  at = readVarint(at, end);
  return at != FAILED && varint >> 32 != 0 ? damaged(Damage.Over32Bits) : at;
}

/** Reads the index of one of the type's members. */
function readIndex(at: usize, end: usize, type: Type, otherwise: Damage): usize {
  at = readVarint(at, end);
  return at != FAILED && rotr<u64>(varint, 1) >= type.count ? damaged(otherwise) : at;
}
