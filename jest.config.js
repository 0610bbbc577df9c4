import { availableParallelism } from "node:os";

export default {
  // The long suites mostly wait for sessions and brokers, so even two cores serve several.
  maxWorkers: Math.max(3, availableParallelism() - 1),
  testMatch: ["**/*.test.ts"],
  extensionsToTreatAsEsm: [".ts"],
  transform: { "\\.ts$": ["@swc/jest", { jsc: { target: "es2023" } }] },
  testTimeout: 240_000,
  testSequencer: "./test/support/jest/sequencer.js",
  globalSetup: "./test/support/jest/setup.js",
  globalTeardown: "./test/support/jest/teardown.js",
  reporters: ["default", "./test/support/jest/skips-reporter.js"],
};
