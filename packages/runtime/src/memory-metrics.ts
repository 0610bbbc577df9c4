import { memory, MEMORY_USES } from "@sketchd/async";
import { Gauge, type Registry } from "prom-client";

/** Resident memory is among prom-client's default metrics. */
export function addMemoryMetrics(registry: Registry): void {
  new Gauge({
    name: "sketchd_memory_budget_bytes",
    help: "The process's --memory.",
    registers: [registry],
  }).set(memory.limitBytes);
  new Gauge({
    name: "sketchd_memory_used_bytes",
    help: "Memory that each use of the budget holds.",
    labelNames: ["use"],
    registers: [registry],
    collect() {
      for (const use of MEMORY_USES) this.set({ use }, memory.usedBy(use));
    },
  });
}
