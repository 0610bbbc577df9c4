import { statSync } from "node:fs";

/**
 * The suites that take minutes, in the order in which they start. The fault suite keeps the cores busy, so the suites
 * that run beside it are those that mostly wait. Suites of concurrent tests follow when the fault suite is over.
 */
const LONG = [
  /faults\/faults\./,
  /\/test\/(kafka|versions|deploy|support)\//,
  /\/e2e\/(?!(losses|changes|regions-changes|pipeline|dedupe)\.)/,
  /\/e2e\//,
];

/** Starts the long suites first. Jest's own order in a fresh clone, by file size, ends with the longest one alone. */
export default class Sequencer {
  sort(tests) {
    const rank = ({ path }) => [...LONG, /./].findIndex((pattern) => pattern.test(path));
    const size = ({ path }) => statSync(path).size;
    return tests.toSorted((a, b) => rank(a) - rank(b) || size(b) - size(a));
  }

  cacheResults() {}
}
