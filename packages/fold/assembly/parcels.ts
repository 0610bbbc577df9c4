// For dedupe: sorts whole records by shard, each behind its id. src/parcels.ts draws the bytes.

import { Bytes, copyLoosely } from "./bytes";
import { NO_ID, Packed } from "./codes";
import { Extractor, Verdict } from "./extractor";
import { Field, forgetFields } from "./fields";
import { onParcel } from "./host";
import { scanDocument } from "./json/scanner";
import { eventBytes, keyBytes } from "./limits";
import { partitionHash } from "./murmur2";
import { body, recordKey } from "./places";
import { Kind } from "./value";

/** A parcel goes once it has this much. */
const PARCEL_BYTES = 256 * 1024;
const NONE = -1;

export let isPacking = false;
let orderField: Field | null = null;
/** The shard of events that have nothing to be placed by. */
let home = 0;
const extractor = new Extractor();
const parcels: Bytes[] = [];
const id = new Bytes();

/** From now on, records are packed and not folded. */
export function packFor(shards: i32, order: Field | null): void {
  isPacking = true;
  orderField = order;
  for (let shard = 0; shard < shards; shard++) parcels.push(new Bytes());
}

export function addIdField(field: Field): void {
  extractor.key.push(field);
}

export function setHome(partition: i32): void {
  home = partition;
}

/** Packs the record whose key, value and headers lie in [start, end), and its JSON in [json, jsonEnd). */
export function packEvent(
  json: usize,
  jsonEnd: usize,
  offset: f64,
  timestamp: f64,
  start: usize,
  end: usize,
): void {
  const isReadable =
    body.hasChildren && jsonEnd - json <= <usize>eventBytes && scanDocument(json, jsonEnd, body);
  // What was found in a broken event is not to be trusted.
  if (!isReadable) body.visit();
  forgetFields();

  const order = hashOrder();
  const hasId = writeId(order);
  const place = order != NONE ? order : hasId ? partitionHash(id.start, id.length) : home;
  const key = recordKey.value;
  const spread = order == NONE && key.kind != Kind.Null ? partitionHash(key.start, key.length) : place;

  const shard = place % parcels.length;
  const length = <i32>(end - start);
  const at = parcels[shard].extend(Packed.Id + id.length + length);
  store<f64>(at + Packed.Offset, offset);
  store<f64>(at + Packed.Timestamp, timestamp);
  store<i32>(at + Packed.Spread, spread);
  store<i32>(at + Packed.IdLength, hasId ? id.length : NO_ID);
  store<i32>(at + Packed.BodyLength, length);
  copyLoosely(at + Packed.Id, id.start, id.length);
  copyLoosely(at + Packed.Id + id.length, start, length);
  if (parcels[shard].length >= PARCEL_BYTES) hand(shard);
}

export function drainParcels(): void {
  for (let shard = 0; shard < parcels.length; shard++) if (parcels[shard].length > 0) hand(shard);
}

function hand(shard: i32): void {
  onParcel(shard, parcels[shard].start, parcels[shard].length);
  parcels[shard].length = 0;
}

function hashOrder(): i32 {
  const field = orderField;
  if (field == null || field.read().count != 1 || field.kinds == Kind.Opaque) return NONE;
  return partitionHash(field.at(0).start, field.at(0).length);
}

/**
 * Leaves `id` empty if the event has no single one. Else it holds the key's parts, each but the last behind its
 * length. With an order, its hash comes first: events that differ in it are no copies, even where they meet.
 */
function writeId(order: i32): bool {
  id.length = 0;
  if (extractor.extract() != Verdict.Taken || extractor.keyCount != 1) return false;
  const parts = extractor.key;
  let length = 0;
  for (let i = 0; i < parts.length; i++) {
    // Proto3 and many producers write a missing value as an empty one, which unrelated events would share.
    if (parts[i].longest == 0) return false;
    length += parts[i].longest;
  }
  if (length > keyBytes) return false;

  if (orderField != null) store<i32>(id.extend(4), order);
  for (let i = 0; i < parts.length; i++) {
    const part = parts[i].at(0);
    if (i < parts.length - 1) store<i32>(id.extend(4), part.length);
    copyLoosely(id.extend(part.length), part.start, part.length);
  }
  return true;
}
