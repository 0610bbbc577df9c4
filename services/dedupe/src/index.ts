export { Dedupe } from "./dedupe.ts";
export { DedupeMetrics } from "./metrics.ts";
