import { relative } from "node:path";

const RULE = "!".repeat(100);

/** Lists the skipped tests at the end of a run. In CI, any skipped test fails the run. */
export default class SkipsReporter {
  #config;
  #error;

  constructor(config) {
    this.#config = config;
  }

  onRunComplete(_contexts, { testResults }) {
    const skips = testResults.flatMap((file) =>
      file.testResults
        .filter(({ status }) => status !== "passed" && status !== "failed")
        // Jest also counts as skipped the tests that -t didn't ask for.
        .filter(({ title }) => !this.#config.testNamePattern || title.includes("(left out: "))
        .map(({ fullName }) => `  ${relative(this.#config.rootDir, file.testFilePath)}: ${fullName}`),
    );
    if (skips.length === 0) return;

    if (process.env.CI === "true") this.#error = new Error("Tests were skipped");
    const advice = this.#error
      ? "CI=true, so this fails the run."
      : "docs/internals/development.md says how to install what they need.";
    process.stderr.write(["", RULE, "NOT EVERY TEST RAN. Left out:", ...skips, advice, RULE, ""].join("\n"));
  }

  getLastError() {
    return this.#error;
  }
}
