import { LIMITS } from "@sketchd/core";
import { inspectRecord } from "@sketchd/fold";
import { headersOf } from "@sketchd/kafka";
import type { Sampled } from "./sample.ts";

/** The paths at which an event has a value, in the configuration's syntax. They serve only as suggestions. */
export function pathsIn({ record, batch }: Sampled, each?: readonly string[]): string[] {
  const events = batch.schemas
    ? [inspectRecord(batch, each).event]
    : eventsAt(parsed(record.value), each ?? []);
  return [
    ...events.flatMap((event) => leavesOf(event, [])),
    ...(record.key ? ["$key"] : []),
    ...(headersOf(record.body)?.names ?? []).map((name) => `$headers.${name}`),
  ];
}

/** Skips the Schema Registry's framing: a zero byte and a four-byte schema id. */
function parsed(json: Uint8Array | undefined): unknown {
  try {
    return json && JSON.parse(Buffer.from(json).toString("utf8", json[0] === 0 ? 5 : 0));
  } catch {
    return undefined;
  }
}

/** The path may lead through arrays, and a member's name may hold several of its names, with their dots. */
function eventsAt(value: unknown, path: readonly string[]): unknown[] {
  const elements: unknown[] = [value].flat();
  if (path.length === 0) return elements;
  return elements.flatMap((element) =>
    path.flatMap((_, last) => {
      const name = path.slice(0, last + 1).join(".");
      if (typeof element !== "object" || element === null || !Object.hasOwn(element, name)) return [];
      return eventsAt((element as Record<string, unknown>)[name], path.slice(last + 1));
    }),
  );
}

function leavesOf(value: unknown, names: readonly string[]): string[] {
  if (value === null || names.length > LIMITS.eventDepth) return [];
  if (typeof value !== "object" || Array.isArray(value)) return names.length > 0 ? [names.join(".")] : [];
  return Object.entries(value).flatMap(([name, member]) =>
    leavesOf(member, [...names, name.replace(/[\\.]|^\$/g, "\\$&")]),
  );
}
