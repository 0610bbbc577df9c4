export { type Config, loadConfig, parseConfig } from "./config/load.ts";
export { EventMetrics } from "./event-metrics.ts";
export { decoded } from "./formats/index.ts";
export * from "./lifecycle.ts";
export * from "./logging.ts";
export * from "./server.ts";
export * from "./turns.ts";
export * from "./watch.ts";
