import { ignoreUnavailable, Semaphore, sleep, together } from "@sketchd/async";
import { canRetry, SketchdError, type SourceLease, throttled } from "@sketchd/core";
import { SketchError } from "@sketchd/sketch";
import type { Registry } from "prom-client";
import { Copier, type CopierContext } from "./copier.ts";
import { Link } from "./link.ts";
import { LinkMetrics } from "./metrics.ts";
import type { Expected } from "./pairing.ts";
import type { Home } from "./peer-deletions.ts";

const STATE_COPIES_AT_ONCE = 2;
const RETRY_MS = { outage: 1000, fault: 30_000 };

interface ReplicatorOptions extends Expected, Home, Omit<CopierContext, "copyPermits"> {
  readonly registry: Registry;
}

/** Copies this process's share of one peer's shards, until `signal` aborts. No fault of the peer ends it. */
export function runReplicator(options: ReplicatorOptions, signal: AbortSignal): Promise<void> {
  const link = new Link(options.peer, options, new LinkMetrics(options.registry, options.name), options.log);
  const context = {
    ...options,
    log: throttled(options.log),
    copyPermits: new Semaphore(STATE_COPIES_AT_ONCE),
  };
  return together(signal, [
    (stop) => link.run(stop),
    (stop) => options.peer.replicators.run((lease) => keepCopying(lease, link, context), stop),
  ]);
}

async function keepCopying(lease: SourceLease, link: Link, context: CopierContext): Promise<void> {
  const where = { peer: context.name, shard: lease.partition };
  for (let current; (current = await link.current(lease.signal));) {
    const signal = AbortSignal.any([lease.signal, current.superseded.signal]);
    const copier = new Copier(lease, current.pairing, context, signal);
    try {
      await copier.run();
    } catch (error) {
      if (signal.aborted) continue;
      if (!(error instanceof SketchdError || error instanceof SketchError)) throw error;
      if (canRetry(error)) {
        context.log.warn({ ...where, reason: error.message, stalled: true }, "copying again");
        await sleep(RETRY_MS.outage, signal);
      } else {
        context.log.error({ ...where, problem: error.message }, "cannot copy from the peer");
        await copier.report([error.message]).catch(ignoreUnavailable);
        await sleep(RETRY_MS.fault, signal);
      }
    }
  }
}
