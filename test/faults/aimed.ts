import { type Brokers, startBrokers } from "./brokers.ts";
import { type Aim, AIMED_SIZE } from "./mutants.ts";
import type { Patch } from "./bundle.ts";
import { runFaults } from "./run.ts";

/** Runs the aim's schedule against a build with these patches. */
export async function runAimed(
  { schedule, killsBroker, standbys = 0 }: Aim,
  mutation: Patch[],
  shared: Brokers,
) {
  const own = killsBroker ? await startBrokers(1) : undefined;
  const options = { brokers: own ?? shared, seed: 1, size: { ...AIMED_SIZE, standbys }, schedule, mutation };
  return runFaults(options).finally(() => own?.stop());
}
