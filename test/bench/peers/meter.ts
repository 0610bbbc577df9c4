// What a piece of work costs a contender's processes and the broker, as Linux accounts for it.
import { readdirSync, readFileSync } from "node:fs";
import { cpuSeconds, peakResidentMb, secondsInStat } from "../installation.ts";
import { median } from "../measure.ts";
import type { Context } from "./section.ts";

export interface Cost {
  /** CPU time per event, over all threads, in user and kernel mode. */
  readonly ns: number;
  /** Peak resident memory. */
  readonly mb: number;
}

export interface Usage extends Cost {
  readonly brokerNs: number;
  readonly seconds: number;
  readonly processes: Readonly<Record<string, Cost>>;
}

export const sum = (values: readonly number[]): number => values.reduce((a, b) => a + b, 0);

/** A process's CPU time without a JVM's JIT compiler threads, which run for minutes after any warm-up and then stop. */
function workSeconds({ pid }: { pid: number }): number {
  const threads = readdirSync(`/proc/${pid}/task`).map((thread) => {
    try {
      return readFileSync(`/proc/${pid}/task/${thread}/stat`, "utf8");
    } catch {
      return "it has just ended";
    }
  });
  return (
    cpuSeconds({ pid }) - sum(threads.filter((stat) => /\(C[12] Compiler/.test(stat)).map(secondsInStat))
  );
}

export async function meter(
  { brokerPid }: Context,
  processes: Record<string, { pid: number }>,
  events: number,
  work: () => Promise<unknown>,
): Promise<Usage> {
  function clockOf(process: { pid: number }): () => number {
    const before = workSeconds(process);
    return () => ((workSeconds(process) - before) * 1e9) / events;
  }
  const clocks = Object.values(processes).map(clockOf);
  const broker = clockOf({ pid: brokerPid });
  const startedAt = performance.now();
  await work();
  const costs = Object.values(processes).map((each, at) => ({ ns: clocks[at](), mb: peakResidentMb(each) }));
  return {
    ns: sum(costs.map(({ ns }) => ns)),
    mb: sum(costs.map(({ mb }) => mb)),
    brokerNs: broker(),
    seconds: (performance.now() - startedAt) / 1000,
    processes: Object.fromEntries(Object.keys(processes).map((name, at) => [name, costs[at]])),
  };
}

export function medianOf<Run>(runs: readonly Run[], figure: (run: Run) => number): number {
  return median(runs.map(figure));
}

export function eventsPerCpuSecond(runs: readonly Usage[]): number {
  return 1e9 / medianOf(runs, ({ ns }) => ns);
}

export const USAGE_HEAD = ["CPU ns an event", "Range", "Broker's ns", "Peak MB", "Wall s"];

export function usageCells(runs: readonly Usage[]): (string | number)[] {
  const all = runs.map(({ ns }) => Math.round(ns));
  return [
    median(all),
    [Math.min(...all), Math.max(...all)].map((ns) => ns.toLocaleString("en")).join("–"),
    medianOf(runs, ({ brokerNs }) => brokerNs),
    medianOf(runs, ({ mb }) => mb),
    medianOf(runs, ({ seconds }) => seconds),
  ];
}

/** Prints a run's figures as soon as it ends, since a section takes minutes. */
export function logged<Run extends Usage>(what: string, run: Run): Run {
  const parts = Object.entries(run.processes).map(
    ([name, { ns, mb }]) => `${name} ${ns.toFixed(0)} ns ${mb} MB`,
  );
  console.error(
    `  ${what}: ${run.ns.toFixed(0)} ns an event, ${run.seconds.toFixed(1)} s (${parts.join(", ")})`,
  );
  return run;
}
