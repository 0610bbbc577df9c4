// `npm run test:faults`: the long run.
import { randomInt } from "node:crypto";
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { tempDir } from "../support/index.ts";
import { startBrokers } from "./brokers.ts";
import { DEDUPE_FAULTS } from "./dedupe/faults.ts";
import { ALWAYS_MAYBE } from "./dedupe/mutants.ts";
import { startRegions } from "./dedupe/regions.ts";
import { runDedupeFaults } from "./dedupe/run.ts";
import { FAULTS } from "./faults.ts";
import { runFaults } from "./run.ts";
import { randomFaults } from "./schedule.ts";

const DEDUPE_RUN = {
  size: { processes: 3, orders: { ordered: "$key", unordered: false } } as const,
  records: 1_000_000,
  perSecond: 5000,
};

const { values } = parseArgs({
  options: {
    seed: { type: "string", default: `${randomInt(2 ** 31)}` },
    faults: { type: "string" },
    dedupe: { type: "boolean" },
    "always-maybe": { type: "boolean" },
  },
});
const [seed, count] = [Number(values.seed), Number(values.faults ?? (values.dedupe ? 72 : 112))];
if (
  !Number.isInteger(seed) ||
  !Number.isInteger(count) ||
  count < 1 ||
  (values["always-maybe"] && !values.dedupe)
) {
  console.error(
    "Usage: npm run test:faults -- [--seed WHOLE_NUMBER] [--faults HOW_MANY] [--dedupe [--always-maybe]]",
  );
  process.exit(2);
}

const scratch = (process.env.SKETCHD_TEST_SCRATCH = tempDir());
const logDir = join(scratch, "logs");
mkdirSync(logDir);
console.log(`Seed ${seed}: ${count} faults on ${values.dedupe ? "dedupe, in two regions" : "three brokers"}`);

let done = 0;
const onFault = (kind: string) => console.error(`${new Date().toJSON()} ${++done}/${count} ${kind}`);

async function breakSketches() {
  const brokers = await startBrokers(3);
  const schedule = randomFaults(FAULTS, count);
  return runFaults({ brokers, seed, schedule, onFault, logDir }).finally(brokers.stop);
}

async function breakDedupe() {
  const regions = await startRegions();
  const schedule = randomFaults(DEDUPE_FAULTS, count);
  const mutation = values["always-maybe"] ? [ALWAYS_MAYBE] : [];
  return runDedupeFaults({ regions, seed, schedule, mutation, onFault, logDir, ...DEDUPE_RUN }).finally(
    regions.stop,
  );
}

const { violations, failures, ...report } = await (values.dedupe ? breakDedupe() : breakSketches());

console.log({ ...report, seconds: Math.round(process.uptime()) });
const passed = violations.length + failures.length === 0;
if (passed) {
  console.log(`Seed ${seed} passed`);
  rmSync(scratch, { recursive: true });
} else {
  console.log([...violations.slice(0, 20), ...failures].join("\n"));
  console.log(`Seed ${seed} FAILED, with ${violations.length} violations. The logs are in ${logDir}`);
}
process.exit(passed ? 0 : 1);
