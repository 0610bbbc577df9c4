// Walks the records of a Kafka batch (message format v2). Every number but the attributes is a zigzag varint,
// and a length of -1 means null:
//
//   length | attributes (1 byte) | timestamp delta | offset delta | key length, key | value length, value |
//   header count | for each header: name length, name, value length, value

import { byteAt } from "./bytes";
import { Fault } from "./codes";
import { countTombstone, filledUp, foldEvent, reject } from "./events";
import { isPacking, packEvent } from "./parcels";
import { headers, recordKey, recordValue } from "./places";
import { Kind, Value } from "./value";

/** A Schema Registry serializer puts a zero byte and a 32-bit schema id before the JSON. */
const REGISTRY_PREFIX_BYTES = 5;

// No read passes `limit`. One that would sets `damaged`, and gives a harmless result.
let cursor: usize = 0;
let limit: usize = 0;
let damaged = false;

const payload = new Value();
const headerName = new Value();
const unwanted = new Value();

/** Returns the offset to go on from, early if it filled up. `appendTime` is NaN unless the broker stamps the records. */
export function foldRecords(
  start: usize,
  length: i32,
  count: i32,
  baseOffset: f64,
  nextOffset: f64,
  from: f64,
  baseTimestamp: f64,
  appendTime: f64,
): f64 {
  const end = start + length;
  let offset = baseOffset - 1;
  let seen = 0;
  for (cursor = start; cursor < end && seen < count; cursor = limit) {
    limit = end;
    damaged = false;
    const recordLength = readVarint();
    if (recordLength < 1 || recordLength > <i64>(end - cursor)) break;
    limit = cursor + <usize>recordLength;
    cursor++;
    const timestamp = baseTimestamp + <f64>readVarint();
    const ownOffset = baseOffset + <f64>readVarint();
    if (ownOffset <= offset || ownOffset >= nextOffset) damaged = true;
    offset = damaged ? offset + 1 : ownOffset;
    seen++;
    if (offset >= from) foldRecord(offset, isNaN(appendTime) ? timestamp : appendTime);
    if (filledUp && seen < count) return offset + 1;
  }

  // Past a wrong length, no later record can be found.
  const firstLost = max(offset + 1, from);
  const lost = offset >= from ? count - seen : <i32>min<f64>(count - seen, nextOffset - firstLost);
  if (lost > 0 || cursor < end) reject(firstLost, Fault.BadBatch, 0, max(lost, 1));
  return nextOffset;
}

function foldRecord(offset: f64, timestamp: f64): void {
  const body = cursor;
  readBytes(recordKey.value);
  readBytes(payload);
  readHeaders();
  if (damaged || cursor != limit) {
    reject(offset, Fault.BadRecord);
    return;
  }
  const start = payload.start;
  const end = start + payload.length;
  const prefixed = payload.length > REGISTRY_PREFIX_BYTES && byteAt(start) == 0;
  const json = prefixed ? start + REGISTRY_PREFIX_BYTES : start;
  if (isPacking) {
    recordValue.value.set(payload.kind, start, payload.length);
    packEvent(json, end, offset, timestamp, body, limit);
  } else if (payload.kind == Kind.Null) {
    countTombstone();
  } else {
    foldEvent(start, json, end, offset, timestamp);
  }
}

function readHeaders(): void {
  headers.visit();
  for (let left = readVarint(); left != 0 && !damaged; left--) {
    readBytes(headerName);
    if (headerName.kind == Kind.Null) damaged = true;
    const place = headers.findChild(headerName.start, headerName.length);
    if (place != null) place.visit();
    readBytes(place != null ? place.value : unwanted);
  }
}

function readBytes(value: Value): void {
  const length = readVarint();
  if (length < -1 || length > <i64>(limit - cursor)) damaged = true;
  if (damaged || length == -1) {
    value.set(Kind.Null, cursor, 0);
  } else {
    value.set(Kind.Raw, cursor, <i32>length);
    cursor += <usize>length;
  }
}

function readVarint(): i64 {
  let zigzag: u64 = 0;
  for (let at = cursor, shift: u64 = 0; at < limit && shift < 64; shift += 7) {
    const byte = byteAt(at++);
    zigzag |= (<u64>(byte & 0x7f)) << shift;
    if (byte < 0x80) {
      cursor = at;
      return (<i64>(zigzag >> 1)) ^ -(<i64>(zigzag & 1));
    }
  }
  damaged = true;
  return 0;
}
