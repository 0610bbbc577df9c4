// The JavaScript functions that the kernel calls. src/kernel.ts implements and describes them.

import { Rejection } from "./codes";

export declare function random(): i32;
export declare function contains(text: usize, textLength: i32, part: usize, partLength: i32): bool;
/** Returns `NO_TIME` plus a Rejection if the text has no reading, or several. */
export declare function readDate(text: usize, length: i32): f64;
export declare function fromLocal(local: f64): f64;
export declare function onReject(location: f64, rejection: Rejection, byte: i32): void;
export declare function isHeading(cells: usize, length: i32, startsFile: bool): bool;
export declare function onTally(
  index: i32,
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
export declare function onRoutedBatch(shard: i32, start: usize, length: i32): void;
export declare function findSchema(id: usize, length: i32): usize;
export declare function onDamage(damage: i32, id: usize, length: i32, label: usize, labelLength: i32): void;
export declare function spell(spelling: i32, first: i64, second: i64, third: i64, to: usize): i32;
export declare function onSchemaUse(id: usize, length: i32, count: i32, offset: f64, timestamp: f64): void;
export declare function onNode(depth: i32, name: usize, length: i32, isArray: bool): void;
export declare function onValue(hasText: bool, start: usize, length: i32): void;
