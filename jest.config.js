export default {
  testMatch: ["**/*.test.ts"],
  extensionsToTreatAsEsm: [".ts"],
  transform: { "\\.ts$": ["@swc/jest", { jsc: { target: "es2023" } }] },
  testTimeout: 120_000,
  globalSetup: "./test/support/jest/setup.js",
  globalTeardown: "./test/support/jest/teardown.js",
  reporters: ["default", "./test/support/jest/skips-reporter.js"],
};
