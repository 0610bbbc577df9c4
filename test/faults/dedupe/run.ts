// One run: start the processes, load them, inject faults, let them recover, and check the outputs.
import { inspect } from "node:util";
import type { Patch } from "../bundle.ts";
import { buildSketchd } from "../fleet.ts";
import { seeded } from "../random.ts";
import type { Schedule } from "../schedule.ts";
import { checkOutput } from "./checker.ts";
import { type Forwarded, readOutput } from "./output.ts";
import { RecordMaker } from "./records.ts";
import { connectRegions, type Regions } from "./regions.ts";
import { SHARDS, type Size, Stage } from "./stage.ts";

/** The records' timestamps span this many times `within`, so ids expire while faults are injected. */
const WITHINS = 10;

interface Run {
  regions: Regions;
  seed: number;
  schedule: Schedule<Stage>;
  size: Size;
  /** The load lasts until this many records are sent and the faults are over. */
  records: number;
  perSecond: number;
  mutation?: readonly Patch[];
  onFault?: (kind: string) => void;
  /** Where to leave the processes' logs. */
  logDir?: string;
}

/** The run has passed if it reports no `violations`, which are wrong outputs, and no other `failures`. */
export async function runDedupeFaults(run: Run) {
  const { seed, schedule, size, records, perSecond } = run;
  const regions = await connectRegions(run.regions);
  const random = seeded(seed);
  const maker = new RecordMaker(random.fork(), records / WITHINS);
  const stage = new Stage(regions, await buildSketchd(run.mutation), maker, size);
  const faults: Record<string, number> = {};
  const outputs: Record<string, { idsHeld: number; forwarded?: number }> = {};
  let violations: string[] = [];
  const failures: string[] = [];
  const fail = (error: unknown) => void failures.push(inspect(error));

  function onFault(kind: string) {
    faults[kind] = (faults[kind] ?? 0) + 1;
    run.onFault?.(kind);
  }

  let sentAmongFaults: number | undefined;
  async function breakAndHeal() {
    await stage.start();
    const tasks = [
      schedule(stage, random.fork(), onFault).finally(() => (sentAmongFaults = maker.made.length)),
      stage.load(perSecond, () => sentAmongFaults !== undefined && maker.made.length >= records),
    ];
    await Promise.all(tasks.map((task) => task.catch(fail)));
    await stage.caughtUp();
    for (const name of Object.keys(size.orders)) outputs[name] = { idsHeld: await stage.idsHeld(name) };
    await Promise.all(stage.running("dedupe").map((node) => node.stop()));
    await stage.requireNoResends();
  }

  async function check() {
    for (const [name, order] of Object.entries(size.orders)) {
      const output: Forwarded[] = [];
      for await (const record of readOutput(regions.eu.brokers, stage.output(name))) output.push(record);
      const found = checkOutput(maker.made, output, { order, partitions: SHARDS });
      violations = violations.concat(found.map((violation) => `the ${name} output ${violation}`));
      outputs[name] = { ...outputs[name], forwarded: output.length };
    }
  }

  await breakAndHeal().catch(fail);
  await Promise.all([stage.stop(), regions.close()]);
  if (run.logDir) stage.saveLogs(run.logDir);
  await check().catch(fail);

  const sent: Record<string, number> = { all: maker.made.length };
  for (const { kind } of maker.made) sent[kind] = (sent[kind] ?? 0) + 1;
  return {
    seed,
    faults,
    sent,
    sentAmongFaults,
    outputs,
    restores: stage.countLogged("forwarding the shard"),
    lapsedSessions: stage.countLogged("lost its partitions"),
    violations,
    failures: [...stage.crashes, ...failures],
  };
}
