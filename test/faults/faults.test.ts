import { jest } from "@jest/globals";
import { describeWith } from "../support/index.ts";
import { type Brokers, startBrokers } from "./brokers.ts";
import { FAULTS } from "./faults.ts";
import { AIMED_SIZE, AIMS } from "./mutants.ts";
import { runFaults } from "./run.ts";
import { randomFaults } from "./schedule.ts";

jest.setTimeout(600_000);

describeWith(["java", "prlimit"], "on one broker behind a proxy", () => {
  let brokers: Brokers;
  beforeAll(async () => void (brokers = await startBrokers(1)));
  afterAll(() => brokers.stop());

  // Side by side, since they mostly wait for sessions to run out, and leave the broker alone.
  describe("aimed faults", () => {
    for (const { name, schedule, controls, mutants } of AIMS) {
      const run = (mutation) => runFaults({ brokers, seed: 1, size: AIMED_SIZE, schedule, mutation });

      test.concurrent.each(Object.entries(controls))(`${name} does no harm %s`, async (_name, mutation) => {
        const { violations, failures } = await run(mutation);
        expect([...violations, ...failures]).toEqual([]);
      });

      test.concurrent.each(Object.entries(mutants))(`${name} is caught %s`, async (_name, mutation) => {
        let { violations, failures } = await run(mutation);
        // A session that lapses by accident hands the shard over, and that replay repairs the damage.
        if (violations.length + failures.length === 0) ({ violations, failures } = await run(mutation));
        expect(violations.join("\n") || failures.join("\n")).toContain("omits");
      });
    }
  });

  test("one fault of every kind leaves every answer right", async () => {
    const { violations, failures, faults } = await runFaults({
      brokers,
      seed: 1,
      schedule: randomFaults(FAULTS),
    });
    expect([...violations, ...failures]).toEqual([]);
    expect(Object.keys(faults)).toHaveLength(Object.keys(FAULTS).length);
  });
});
