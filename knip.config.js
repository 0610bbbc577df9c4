const TESTS = "src/**/*.test.ts";

export default {
  // The packages are private, so what their index exports and no other imports is dead too.
  includeEntryExports: true,
  ignoreExportsUsedInFile: { interface: true, type: true },
  // Programs of the system's, not of npm's.
  ignoreBinaries: ["java", "javac", "kcat", "mvn", "openssl", "pg_config", "promtool"],
  // AssemblyScript's exports are called through WebAssembly, where knip can't follow.
  ignoreIssues: { "packages/*/assembly/**": ["exports"] },
  workspaces: {
    ".": { entry: ["scripts/*.js", "examples/*/main.ts"] },
    "packages/*": { entry: ["assembly/index.ts", TESTS] },
    "packages/sketch": { entry: ["assembly/index.ts", TESTS], includeEntryExports: false },
    // The root package exports these two.
    "packages/client": { entry: [TESTS], includeEntryExports: false },
    "packages/library": {
      entry: ["src/*.ts"],
      includeEntryExports: false,
    },
    "services/*": { entry: [TESTS] },
    "services/query": { entry: ["src/console/page/main.tsx", TESTS] },
    "services/cli": { entry: ["src/main.ts"] },
    test: {
      entry: [
        "**/*.test.ts",
        "**/*.long.ts",
        "bench/*.ts",
        "bench/peers/programs/*.ts",
        "support/jest/*",
        "stored/make.ts",
      ],
      includeEntryExports: false,
    },
  },
};
