// What the kernel asks of JavaScript, and tells it. src/kernel.ts describes each.

import { Fault } from "./codes";

export declare function random(): i32;
export declare function contains(text: usize, textLength: i32, part: usize, partLength: i32): bool;
/** NaN if the text is no date, and Infinity if it could be two. */
export declare function readDate(text: usize, length: i32): f64;
export declare function fromLocal(local: f64): f64;
export declare function onReject(position: f64, fault: Fault, byte: i32): void;
export declare function onTally(
  rider: i32,
  added: i32,
  filtered: i32,
  missingKey: i32,
  badKey: i32,
  expired: i32,
  rejected: i32,
  tombstone: i32,
): void;
export declare function onGroup(group: i32, sketch: i32, start: usize, length: i32): void;
export declare function onCell(sketch: i32, group: i32, window: f64, hashes: usize, count: i32): void;
export declare function onParcel(shard: i32, start: usize, length: i32): void;
