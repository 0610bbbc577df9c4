// What befalls every event, however it was framed: it is checked, timed, and shown to the riding sketches.

import { drain, pendingBytes } from "./cells";
import { Fault } from "./codes";
import { Field, forgetFields } from "./fields";
import { onReject, readDate } from "./host";
import { failedAt, failure } from "./json/failure";
import { scanDocument } from "./json/scanner";
import { aheadMs, eventBytes } from "./limits";
import { body } from "./places";
import { Sketch } from "./sketches";
import { parseTime } from "./time";
import { Kind } from "./value";

/** Arrays can make one batch into very many rows, so the kernel doesn't wait to be drained past this. */
const PENDING_BYTES_MAX = 32 << 20;

let timeField: Field | null = null;

const riders: Sketch[] = [];
let now: f64 = 0;
/** Files may spell dates as people do. */
let isFile = false;
let rejected = 0;
let tombstones = 0;
/** The latest record timestamp so far, or negative. */
let latest: f64 = -1;
let lateness: f64 = 0;
/** Whether the kernel had to drain itself during this call. */
export let filledUp = false;

export function setTimeField(field: Field): void {
  timeField = field;
}

/** Starts a call. `ride` names its sketches, and `finish` reports their tallies. */
export function begin(nowMs: f64, ofFile: bool, previousTimestamp: f64): void {
  now = nowMs;
  isFile = ofFile;
  filledUp = false;
  latest = previousTimestamp;
  lateness = 0;
  riders.length = rejected = tombstones = 0;
}

export function ride(sketch: Sketch, horizon: f64): void {
  sketch.begin(horizon);
  riders.push(sketch);
}

export function finish(): void {
  for (let i = 0; i < riders.length; i++) riders[i].report(i, rejected, tombstones);
}

/** The most by which an event of this call was older than its own record or an earlier one. */
export function latenessMs(): f64 {
  return lateness;
}

export function countTombstone(): void {
  tombstones++;
}

export function reject(position: f64, fault: Fault, byte: i32 = 0, events: i32 = 1): void {
  rejected += events;
  onReject(position, fault, byte);
}

/**
 * Folds the event in [start, end), whose JSON begins at `json`, and tells whether it was accepted.
 * `position` is its offset or line. A negative `timestamp` is none.
 */
export function foldEvent(start: usize, json: usize, end: usize, position: f64, timestamp: f64): bool {
  if (end - start > <usize>eventBytes) {
    reject(position, Fault.TooLarge);
    return false;
  }
  if (body.hasChildren && !scanDocument(json, end, body)) {
    reject(position, failure, <i32>(failedAt - start) + 1);
    return false;
  }
  forgetFields();

  const field = timeField;
  const time = field != null ? timeOf(field.read()) : timestamp < 0 ? now : timestamp;
  if (!(time <= now + aheadMs)) {
    reject(position, field != null && field.count == 0 ? Fault.NoTime : faultOf(time));
    return false;
  }

  if (timestamp > latest) latest = timestamp;
  if (latest - time > lateness && latest >= 0) lateness = latest - time;
  for (let i = 0; i < riders.length; i++) riders[i].fold(time);
  if (pendingBytes() > PENDING_BYTES_MAX) {
    drain();
    filledUp = true;
  }
  return true;
}

function timeOf(field: Field): f64 {
  if (field.count == 0 || field.isArray) return NaN;
  const value = field.at(0);
  const time = parseTime(value);
  if (!isFile || value.kind != Kind.Text) return time;
  // 202603141504 is as likely a date and a clock as a millisecond of 1976.
  if (value.length == 12 && time >= 1.9e11 && time < 2.1e11) return Infinity;
  return isNaN(time) ? readDate(value.start, value.length) : time;
}

function faultOf(time: f64): Fault {
  if (isNaN(time)) return Fault.BadTime;
  return time == Infinity ? Fault.AmbiguousTime : Fault.FutureTime;
}
