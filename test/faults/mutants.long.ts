// Shows that the fault suite can fail.
import { jest } from "@jest/globals";
import { describeWith } from "../support/index.ts";
import { runAimed } from "./aimed.ts";
import { type Brokers, startBrokers } from "./brokers.ts";
import { AIMS } from "./mutants.ts";

jest.setTimeout(600_000);

describeWith(["java", "prlimit", "kcat"], "aimed faults", () => {
  let brokers: Brokers;
  beforeAll(async () => void (brokers = await startBrokers(1)));
  afterAll(() => brokers.stop());

  for (const aim of AIMS) {
    for (const [version, mutation] of Object.entries(aim.mutants ?? {})) {
      test.concurrent(`${aim.name} is caught ${version}`, async () => {
        const { violations, failures } = await runAimed(aim, mutation, brokers);
        expect(violations.join("\n") || failures.join("\n")).toContain(aim.finding ?? "omits");
      });
    }
  }
});
