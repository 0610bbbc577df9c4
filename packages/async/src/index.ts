export * from "./batcher.ts";
export * from "./memory.ts";
export * from "./notifier.ts";
export * from "./retry.ts";
export * from "./semaphore.ts";
export * from "./signals.ts";
export * from "./tasks.ts";
export * from "./time-slice.ts";
