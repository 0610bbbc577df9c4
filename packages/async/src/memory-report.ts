import { hostname } from "node:os";
import { memory, MEMORY_USES } from "./memory.ts";

export interface MemoryReport {
  readonly process: string;
  readonly budgetBytes: number;
  readonly residentBytes: number;
  /** The bytes that each use holds. */
  readonly uses: Record<string, number>;
}

/** This process's memory, as status shows it. */
export function reportMemory(): MemoryReport {
  return {
    process: `${hostname()} (pid ${process.pid})`,
    budgetBytes: memory.limitBytes,
    residentBytes: process.memoryUsage.rss(),
    uses: Object.fromEntries(MEMORY_USES.map((use) => [use, Math.round(memory.usedBy(use))])),
  };
}
