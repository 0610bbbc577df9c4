// The memory of `sketchd scan` on a stream of 400 MB and on one of 4 GB, with the same groups and ever new keys.
// Exits 1 if the larger takes twice as much. It needs GNU time. Usage: tsx test/bench/scan.ts
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { BUNDLE } from "../support/sketchd.ts";
import { report } from "./installation.ts";
import { asNdjson, events } from "./workload.ts";

async function measure(count: number): Promise<number> {
  const scan = ["scan", "-", "--key", "event_id", "--by", "page", "--top", "10", "--json"];
  const child = spawn("/usr/bin/time", ["-f", "%U %S %M", process.execPath, BUNDLE, ...scan]);
  const [answer, errors] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    pipeline(asNdjson(events(count), 5000), child.stdin),
  ]);
  assert.ok(Math.abs(JSON.parse(answer).count / count - 1) < 0.02);
  const [user, system, kilobytes] = errors.trim().split("\n").at(-1)!.split(" ").map(Number);
  const megabytes = Math.round((kilobytes * 1024) / 1e6);
  console.log(`${count} events: ${(user + system).toFixed(1)} s of CPU, ${megabytes} MB resident`);
  return megabytes;
}

const [small, large] = [await measure(2_030_000), await measure(20_300_000)];
report("ten times the stream", Number((large / small).toFixed(2)), "times the memory", 2);
