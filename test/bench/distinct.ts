// `sketchd distinct` beside `sort -nu`, and on a stream far larger than its memory. Exits 1 on a missed target.
// It needs GNU time. Usage: tsx test/bench/distinct.ts
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { appendFileSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { hashStream } from "../../packages/sketch/src/testing/random.ts";
import { tempDir } from "../support/index.ts";
import { BUNDLE } from "../support/sketchd.ts";
import { report } from "./installation.ts";

const NUMBERS = 20_000_000;
const STREAM_BYTES = 10e9;

const folder = tempDir();
const [file, usage] = [join(folder, "numbers"), join(folder, "usage")];
const next = hashStream(1);
for (let written = 0; written < NUMBERS; written += 1e6) appendFileSync(file, `${next(5e5).join("\n")}\n`);

function measure(before: string, command: string) {
  const script = `set -o pipefail; ${before} /usr/bin/time -f '%U %S %M' -o ${usage} ${command} | sha256sum`;
  const digest = execFileSync("bash", ["-c", script], {
    encoding: "utf8",
    stdio: ["ignore", "pipe", "ignore"],
  });
  const [user, system, kilobytes] = readFileSync(usage, "utf8").split(" ").map(Number);
  const [seconds, megabytes] = [user + system, Math.round((kilobytes * 1024) / 1e6)];
  console.log(`${command.replaceAll(/\S*\//g, "")}: ${seconds.toFixed(1)} s of CPU, ${megabytes} MB`);
  return { digest, seconds, megabytes };
}

const sketchd = `${process.execPath} ${BUNDLE} distinct`;
const [sort, ours] = [measure("LC_ALL=C", `sort -nu ${file}`), measure("", `${sketchd} ${file}`)];
assert.equal(ours.digest, sort.digest);
report("CPU time", Number((ours.seconds / sort.seconds).toFixed(2)), "of sort's", 0.2);

const copies = Math.ceil(STREAM_BYTES / statSync(file).size);
const stream = measure(`for copy in $(seq ${copies}); do cat ${file}; done |`, `${sketchd} -`);
assert.equal(stream.digest, sort.digest);
report(`${copies} copies of the file as one stream`, stream.megabytes, "MB resident", 1000);
rmSync(folder, { recursive: true });
