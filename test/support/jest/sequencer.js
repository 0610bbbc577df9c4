import { statSync } from "node:fs";

/** The suites that take minutes, longest first. */
const LONG = [
  /faults\/faults\./,
  /\/losses\./,
  /regions-changes\./,
  /faults\/dedupe\/dedupe\./,
  /\/test\/(e2e|kafka|deploy)\//,
];

/** Starts the long suites first. In a fresh clone jest goes by file size, and would end with the longest running alone. */
export default class Sequencer {
  sort(tests) {
    const rank = ({ path }) => [...LONG, /./].findIndex((pattern) => pattern.test(path));
    const size = ({ path }) => statSync(path).size;
    return tests.toSorted((a, b) => rank(a) - rank(b) || size(b) - size(a));
  }

  cacheResults() {}
}
