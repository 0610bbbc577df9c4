import { ignoreUnavailable, retry, type Task, together } from "@sketchd/async";
import type { Lease, Logger, SourceLease } from "@sketchd/core";
import { RoutedBatchWriter } from "@sketchd/fold";
import { throttled } from "@sketchd/runtime";
import { Forwarder } from "./forwarder/forwarder.ts";
import { Reporter } from "./forwarder/reporter.ts";
import type { Forwarding } from "./metrics.ts";
import { RewindRequests } from "./router/rewind-requests.ts";
import { Router } from "./router/router.ts";
import type { Stage } from "./stage.ts";

/**
 * This process's share of one dedupe stage:
 *
 *   source, in each region ──► routers ──► routed topic ──► forwarders ──► output
 *                              at least    copies meet      exactly once, with the ids
 *                              once        in one shard     in the same transaction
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
    const { definition, metrics } = stage;
    const packer = new RoutedBatchWriter(definition, stage.shards);
    const rewinds = new RewindRequests(stage);
    const routers = Array.from(stage.ports.inputs, ([region, source]): Task => {
      const route = (lease: SourceLease): Promise<void> =>
        metrics.whileRouting(definition.name, region, (routing) =>
          this.#keepUp(lease, "routing the partition again", () =>
            new Router({ stage, packer, rewinds, region, source, lease, routing }).run(),
          ),
        );
      return (stop) => source.run(route, stop);
    });
    const forward = (lease: SourceLease): Promise<void> =>
      metrics.whileForwarding(definition.name, lease.partition, (forwarding) =>
        this.#forward(lease, forwarding),
      );
    return together(signal, [
      ...routers,
      (stop) => rewinds.follow(stop),
      (stop) => stage.ports.shards.run(forward, stop),
    ]);
  }

  /** Whatever fails starts again from what Kafka holds. */
  #keepUp<Result>(
    { partition, signal }: Lease,
    message: string,
    life: () => Promise<Result>,
    reporter?: Reporter,
  ): Promise<Result | undefined> {
    const dedupe = this.#stage.definition.name;
    const onFailure = ({ message: reason }: Error): void => {
      this.#log.warn({ dedupe, partition, reason }, message);
      reporter?.note({ problem: reason });
    };
    return retry(life, { signal, onRetry: onFailure }).catch(ignoreUnavailable);
  }

  async #forward(lease: SourceLease, forwarding: Forwarding): Promise<void> {
    const stage = this.#stage;
    const again = "restoring the dedupe shard again";
    // Only until it first forwards: an output that refuses records must not make the whole process unready.
    this.#restoring.add(lease);
    try {
      const reporter = await this.#keepUp(lease, again, () => Reporter.open(stage, lease));
      if (!reporter) return;
      const life = async (): Promise<void> => {
        const forwarder = await Forwarder.restore({ stage, lease, forwarding, reporter });
        this.#restoring.delete(lease);
        await forwarder.run();
      };
      await together(lease.signal, [
        (stop) => reporter.run(stop),
        () => this.#keepUp(lease, again, life, reporter),
      ]);
      await reporter.flush();
    } finally {
      this.#restoring.delete(lease);
    }
  }
}
