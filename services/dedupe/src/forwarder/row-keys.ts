// The row keys of a dedupe shard's table. They are stored, so they must never change.
//
//   s                              the DedupeState
//   x                              why the shard refuses to forward, as text
//   p/TOPIC_ID/PARTITION/RESTARTS  an InputState
//   b/GENERATION/BLOCK             ids that were forwarded, as ../ids/id-list.ts lays them out; blocks count from 0
//   i/GENERATION/ID                only in format 1: the id's timestamps, as little-endian doubles
import { pb } from "@sketchd/proto";

const DIGITS = 8;
const GENERATION_AT = 2;

export const STATE_KEY = "s";
export const REFUSAL_KEY = "x";
export const BLOCK_KEYS = ["b/", "b0"] as const;
export const FORMAT_1_ID_KEYS = ["i/", "i0"] as const;
export const INPUT_KEYS = ["p/", "p0"] as const;

export function inputKey({ topicId, partition, restarts }: pb.Input): string {
  return `p/${topicId}/${partition}/${restarts}`;
}

export function inputOf(key: string): pb.Input {
  const [, topicId, partition, restarts] = /^p\/(.*)\/(\d+)\/(\d+)$/s.exec(key)!;
  return new pb.Input({ topicId, partition: Number(partition), restarts: Number(restarts) });
}

export function blockKey(generation: number, block: number): string {
  return `b/${hex(generation)}/${hex(block)}`;
}

export function isBlockKey(key: string): boolean {
  return key.startsWith(BLOCK_KEYS[0]);
}

/** Whether the row holds ids, in either format. */
export function isIdKey(key: string): boolean {
  return isBlockKey(key) || key.startsWith(FORMAT_1_ID_KEYS[0]);
}

export function isInputKey(key: string): boolean {
  return key.startsWith(INPUT_KEYS[0]);
}

/** Takes the key of a row that holds ids, in either format. */
export function generationOf(key: string): number {
  return parseInt(key.slice(GENERATION_AT, GENERATION_AT + DIGITS), 16);
}

/** The id's bytes as a Latin-1 string. */
export function format1IdOf(key: string): string {
  return key.slice(GENERATION_AT + DIGITS + 1);
}

function hex(number: number): string {
  return number.toString(16).padStart(DIGITS, "0");
}
