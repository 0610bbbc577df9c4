import { ignoreUnavailable, retry, type Task, together } from "@sketchd/async";
import { type Lease, type Logger, type SourceLease, throttled } from "@sketchd/core";
import { EventPacker } from "@sketchd/fold";
import { Forwarder } from "./forwarder/forwarder.ts";
import { Reporter } from "./forwarder/reporter.ts";
import type { ForwarderLag } from "./metrics.ts";
import { RewindRequests } from "./router/rewind-requests.ts";
import { Router } from "./router/router.ts";
import type { Stage } from "./stage.ts";

/**
 * This process's share of one dedupe stage. A record takes this path:
 *
 *   source topics, in each region
 *     ▼  router/router.ts            reads a partition, and picks each event's shard so that copies meet
 *     ▼  router/batch-sender.ts      appends each shard's events to the routed topic, at least once
 *   routed topic, one partition for each shard
 *     ▼  forwarder/input-tracker.ts  drops what a router has sent twice, by source position
 *     ▼  forwarder/deduplicator.ts   drops the events whose ids are in forwarder/id-store.ts
 *     ▼  forwarder/forwarder.ts      commits the other events, their ids and its position in one transaction
 *   output topic, exactly once
 */
export class Dedupe {
  readonly #stage: Stage;
  readonly #log: Logger;
  readonly #restoring = new Set<Lease>();

  constructor(stage: Stage) {
    this.#stage = stage;
    this.#log = throttled(stage.log);
    stage.metrics.declare(stage.definition.name, stage.shards);
  }

  get isRestoring(): boolean {
    return this.#restoring.size > 0;
  }

  run(signal: AbortSignal): Promise<void> {
    const stage = this.#stage;
    const { definition, metrics, ports } = stage;
    const writer = new EventPacker(definition, stage.shards);
    const rewinds = new RewindRequests(ports);
    const routers = Array.from(ports.inputs, ([region, source]): Task => {
      const route = (lease: SourceLease): Promise<void> =>
        metrics.trackRouter(definition.name, region, (lag) =>
          this.#retry(lease, "routing the partition again", () =>
            new Router({ stage, writer, rewinds, region, source, lease, lag }).run(),
          ),
        );
      return (stop) => source.run(route, stop);
    });
    const forward = (lease: SourceLease): Promise<void> =>
      metrics
        .trackForwarder(definition.name, lease.partition, (lag) => this.#forward(lease, lag))
        .finally(() => this.#restoring.delete(lease));
    return together(signal, [
      ...routers,
      (stop) => rewinds.poll(this.#log, definition.name, stop),
      (stop) => ports.shards.run(forward, stop),
    ]);
  }

  async #forward(lease: SourceLease, lag: ForwarderLag): Promise<void> {
    const stage = this.#stage;
    const message = "restoring the dedupe shard again";
    // Only the first restore counts: an output that refuses records must not make the whole process unready.
    this.#restoring.add(lease);
    const reporter = await this.#retry(lease, message, () => Reporter.open(stage, lease));
    if (!reporter) return;
    const restoreAndRun = async (): Promise<void> => {
      const forwarder = await Forwarder.restore({ stage, lease, lag, reporter });
      this.#restoring.delete(lease);
      await forwarder.run();
    };
    await together(lease.signal, [
      (stop) => reporter.run(stop),
      () => this.#retry(lease, message, restoreAndRun, reporter),
    ]);
    await reporter.flush();
  }

  /** Retries until the lease ends. Each attempt starts from what is stored in Kafka. */
  #retry<Result>(
    { partition, signal }: Lease,
    message: string,
    attempt: () => Promise<Result>,
    reporter?: Reporter,
  ): Promise<Result | undefined> {
    const onRetry = ({ message: reason }: Error): void => {
      this.#log.warn({ dedupe: this.#stage.definition.name, partition, reason, stalled: true }, message);
      reporter?.update({ problem: reason });
    };
    return retry(attempt, { signal, onRetry }).catch(ignoreUnavailable);
  }
}
