import { jest } from "@jest/globals";
import { describeWith } from "../support/index.ts";
import { runAimed } from "./aimed.ts";
import { type Brokers, startBrokers } from "./brokers.ts";
import { DELETIONS } from "./deletions.ts";
import { FAULTS } from "./faults.ts";
import { AIMS } from "./mutants.ts";
import { runFaults } from "./run.ts";
import { randomFaults } from "./schedule.ts";

jest.setTimeout(600_000);

describeWith(["java", "prlimit", "kcat"], "on one broker behind a proxy", () => {
  let brokers: Brokers;
  beforeAll(async () => void (brokers = await startBrokers(1)));
  afterAll(() => brokers.stop());

  // These run concurrently, since they mostly wait for session timeouts.
  describe("aimed faults", () => {
    for (const aim of AIMS) {
      for (const [version, mutation] of Object.entries(aim.controls ?? {})) {
        test.concurrent(`${aim.name} does no harm ${version}`, async () => {
          const { violations, failures } = await runAimed(aim, mutation, brokers);
          expect([...violations, ...failures]).toEqual([]);
        });
      }
    }
  });

  test("one crash, outage or deletion of every kind leaves every answer right", async () => {
    const kinds = { ...FAULTS, ...DELETIONS };
    const { violations, failures, faults } = await runFaults({
      brokers,
      seed: 1,
      schedule: randomFaults(kinds),
    });
    expect([...violations, ...failures]).toEqual([]);
    expect(Object.keys(faults)).toHaveLength(Object.keys(kinds).length);
  });
});
