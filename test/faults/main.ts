// `npm run test:faults`: the long run.
import { randomInt } from "node:crypto";
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { tempDir } from "../support/index.ts";
import { startBrokers } from "./brokers.ts";
import { runFaults } from "./run.ts";
import { randomFaults } from "./schedule.ts";

const { values } = parseArgs({
  options: {
    seed: { type: "string", default: `${randomInt(2 ** 31)}` },
    faults: { type: "string", default: "112" },
  },
});
const [seed, count] = [Number(values.seed), Number(values.faults)];
if (!Number.isInteger(seed) || !Number.isInteger(count) || count < 1) {
  console.error("Usage: npm run test:faults -- [--seed WHOLE_NUMBER] [--faults HOW_MANY]");
  process.exit(2);
}

const scratch = (process.env.SKETCHD_TEST_SCRATCH = tempDir());
const logDir = join(scratch, "logs");
mkdirSync(logDir);
console.log(`Seed ${seed}: ${count} faults on three brokers`);

let done = 0;
const onFault = (kind: string) => console.error(`${new Date().toJSON()} ${++done}/${count} ${kind}`);
const brokers = await startBrokers(3);
const run = runFaults({ brokers, seed, schedule: randomFaults(count), onFault, logDir });
const { violations, failures, ...report } = await run.finally(brokers.stop);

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
