import type { Lease, Logger, SourceLease } from "@sketchd/core";
import { Packer } from "@sketchd/fold";
import { retrying, type Task, throttled, together, unlessUnavailable } from "@sketchd/runtime";
import { Forwarder } from "./forwarder.ts";
import { Router } from "./router.ts";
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
    stage.metrics.count(stage.definition.name, {});
    stage.metrics.hold(stage.definition.name, 0);
  }

  get isRestoring(): boolean {
    return this.#restoring.size > 0;
  }

  run(signal: AbortSignal): Promise<void> {
    const stage = this.#stage;
    const packer = new Packer(stage.definition, stage.shards);
    const routers = Array.from(stage.ports.inputs, ([region, source]): Task => {
      const route = (lease: SourceLease): Promise<void> =>
        this.#keepUp(lease, "routing the partition again", () =>
          new Router(stage, packer, region, source, lease).run(),
        );
      return (stop) => source.run(route, stop);
    });
    return together(signal, [
      ...routers,
      (stop) => stage.ports.shards.run((lease) => this.#forward(lease), stop),
    ]);
  }

  /** Whatever fails starts again from what Kafka holds. */
  #keepUp({ partition, signal }: Lease, message: string, life: () => Promise<void>): Promise<void> {
    const dedupe = this.#stage.definition.name;
    const onFailure = (error: Error): void =>
      this.#log.warn({ dedupe, partition, reason: error.message }, message);
    return retrying(life, onFailure, signal).catch(unlessUnavailable);
  }

  async #forward(lease: Lease): Promise<void> {
    // Only until it first forwards: an output that refuses records must not make the whole process unready.
    this.#restoring.add(lease);
    try {
      await this.#keepUp(lease, "restoring the dedupe shard again", async () => {
        const forwarder = await Forwarder.restore(this.#stage, lease);
        this.#restoring.delete(lease);
        await forwarder.run();
      });
    } finally {
      this.#restoring.delete(lease);
    }
  }
}
