import { readFileSync } from "node:fs";

/** The most memory that a running process has had resident, in MiB. Only Linux keeps this figure. */
export function peakMib(pid: number): number {
  return Number(/^VmHWM:\s+(\d+) kB$/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]) / 1024;
}
