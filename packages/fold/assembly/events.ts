// The steps for every event, however it was framed: validate it, read its time, and fold it into the call's sketches.

import { Rejection } from "./codes";
import { Field, invalidateFields, spendOnFields } from "./fields";
import { onReject, readDate } from "./host";
import { failedAt, failure } from "./json/failure";
import { scanDocument } from "./json/scanner";
import { aheadMs, eventBytes, keysPerEvent } from "./limits";
import { body } from "./paths";
import { ALL_GROUPS, Sketch } from "./sketches";
import { beginStep, spend } from "./step";
import { parseTime } from "./time";
import { Kind } from "./value";

/** A rejection costs the host a message, and perhaps a dead letter. */
const REJECTION_WORK = 512;

let timeField: Field | null = null;

const sketches: Sketch[] = [];
let now: f64 = 0;
/** Whether the events come from a file or a post, where dates may be in human formats too. */
let isFile = false;
let rejected = 0;
let tombstones = 0;
/** The greatest record timestamp so far. It is negative if there has been none. */
let timestampMax: f64 = -1;
let lateness: f64 = 0;
/** How much of an event has been folded, if the step ended within it: `keysPerEvent` for each sketch, plus groups. */
export let part = 0;
/** Whether the call only adds up `products`, and folds nothing. */
let isCounting = false;
let products: f64 = 0;

export function setTimeField(field: Field): void {
  timeField = field;
}

/**
 * Starts a call, which skips `skippedPart` of its first event. `includeSketch` then names the sketches of the call, and
 * `finish` reports their tallies.
 */
export function begin(nowMs: f64, fromFile: bool, previousTimestamp: f64, skippedPart: i32): void {
  beginStep();
  now = nowMs;
  isFile = fromFile;
  part = skippedPart;
  isCounting = false;
  products = 0;
  timestampMax = previousTimestamp;
  lateness = 0;
  sketches.length = rejected = tombstones = 0;
}

export function includeSketch(sketch: Sketch, horizon: f64): void {
  sketch.begin(horizon);
  sketches.push(sketch);
}

export function countOnly(): void {
  isCounting = true;
}

export function productCount(): f64 {
  return products;
}

export function foldedPart(): i32 {
  return part;
}

export function finish(): void {
  for (let i = 0; i < sketches.length; i++) sketches[i].report(i, rejected, tombstones);
}

/** The most by which an event's time in this call was behind the greatest record timestamp up to that event. */
export function latenessMs(): f64 {
  return lateness;
}

export function countTombstone(): void {
  tombstones++;
}

export function reject(location: f64, rejection: Rejection, byte: i32 = 0, events: i32 = 1): void {
  rejected += events;
  spend(REJECTION_WORK);
  onReject(location, rejection, byte);
}

/**
 * Folds the event in [start, end), whose JSON begins at `json`, and returns whether it was accepted whole. `location`
 * is its offset or line number. `timestamp` is negative if the event has no record timestamp.
 */
export function foldEvent(start: usize, json: usize, end: usize, location: f64, timestamp: f64): bool {
  if (end - start > <usize>eventBytes) {
    reject(location, Rejection.TooLarge);
    return false;
  }
  if (body.hasChildren && !scanDocument(json, end, body)) {
    reject(location, failure, <i32>(failedAt - start) + 1);
    return false;
  }
  invalidateFields();

  const field = timeField;
  const time = field != null ? timeOf(field.read()) : timestamp < 0 ? now : timestamp;
  if (!(time <= now + aheadMs)) {
    reject(location, field != null && field.count == 0 ? Rejection.NoTime : rejectionOf(time));
    return false;
  }

  if (timestamp > timestampMax) timestampMax = timestamp;
  if (timestampMax - time > lateness && timestampMax >= 0) lateness = timestampMax - time;
  foldIntoSketches(time);
  spendOnFields();
  return part == 0;
}

/** An event is tallied only by the step that ends it, so that a commit before the event counts none of it. */
function foldIntoSketches(time: f64): void {
  for (let i = 0, skipped = part; i < sketches.length; i++, skipped -= keysPerEvent) {
    const reached = sketches[i].fold(time, isCounting ? ALL_GROUPS : max(skipped, 0));
    if (isCounting) products += sketches[i].product;
    if (reached == ALL_GROUPS) continue;
    part = i * keysPerEvent + reached;
    for (; i >= 0; i--) sketches[i].uncount();
    return;
  }
  part = 0;
}

function timeOf(field: Field): f64 {
  if (field.count == 0 || field.isArray) return NaN;
  const value = field.at(0);
  const time = parseTime(value);
  if (!isFile || value.kind != Kind.Text) return time;
  // 202603141504 could be a date and a time of day, or the epoch milliseconds of a moment in 1976.
  if (value.length == 12 && time >= 1.9e11 && time < 2.1e11) return Infinity;
  return isNaN(time) ? readDate(value.start, value.length) : time;
}

function rejectionOf(time: f64): Rejection {
  if (isNaN(time)) return Rejection.BadTime;
  return time == Infinity ? Rejection.AmbiguousTime : Rejection.FutureTime;
}
