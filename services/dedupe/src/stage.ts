import { sleep } from "@sketchd/async";
import type { DedupeDefinition, DedupePorts, Logger } from "@sketchd/core";
import type { DedupeMetrics } from "./metrics.ts";

/** What the routers and forwarders of one dedupe stage share. */
export interface Stage {
  readonly definition: DedupeDefinition;
  readonly shards: number;
  readonly ports: DedupePorts;
  readonly metrics: DedupeMetrics;
  readonly log: Logger;
}

const LINGER_MS = 100;
const BUSY_BYTES = 256 * 1024;

export function isBusy(stepBytes: number): boolean {
  return stepBytes >= BUSY_BYTES;
}

/** Lets events gather after a small step. Each step costs requests, however little it carries. */
export async function linger(stepBytes: number, signal: AbortSignal): Promise<void> {
  if (!isBusy(stepBytes)) await sleep(LINGER_MS, signal);
}
