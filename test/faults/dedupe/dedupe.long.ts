import { jest } from "@jest/globals";
import { describeWith } from "../../support/index.ts";
import { randomFaults } from "../schedule.ts";
import { DEDUPE_FAULTS } from "./faults.ts";
import { ALWAYS_MAYBE, NO_REBUILD } from "./mutants.ts";
import { type Regions, startRegions } from "./regions.ts";
import { runDedupeFaults } from "./run.ts";

jest.setTimeout(600_000);

describeWith(["java", "kcat"], "dedupe of two regions", () => {
  let regions: Regions;
  beforeAll(async () => void (regions = await startRegions()));
  afterAll(() => regions.stop());

  // These run concurrently, since they mostly wait for session timeouts.
  describe("under faults", () => {
    const load = { records: 50_000, perSecond: 1500 };

    test.concurrent.each([
      ["its index, in order", 1, "$key", [], "delete the groups"],
      ["an index whose fingerprints all match", 2, false, [ALWAYS_MAYBE], "delete the routed topic"],
    ])("forwards exactly the first occurrences with %s", async (_name, seed, order, mutation, omitted) => {
      const size = { processes: 3, orders: { unique: order } };
      // Two faults stop every process, which takes long, so each run has only one of them.
      const faults = Object.fromEntries(Object.entries(DEDUPE_FAULTS).filter(([kind]) => kind !== omitted));
      const schedule = randomFaults(faults);
      const run = await runDedupeFaults({ regions, seed, schedule, size, mutation, ...load });
      expect([...run.failures, ...run.violations.slice(0, 20)]).toEqual([]);
      expect(Object.keys(run.faults)).toHaveLength(Object.keys(faults).length);
    });

    test.concurrent("is caught if a restore doesn't rebuild the index", async () => {
      const schedule = randomFaults({ scale: DEDUPE_FAULTS["scale out and in"] });
      const small = { size: { processes: 1, orders: { unique: false } }, records: 10_000, perSecond: 1000 };
      const run = await runDedupeFaults({ regions, seed: 3, schedule, mutation: [NO_REBUILD], ...small });
      expect(run.failures).toEqual([]);
      expect(run.violations[0]).toContain("repeats an event");
    });
  });
});
