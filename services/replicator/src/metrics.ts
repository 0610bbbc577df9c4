import { Gauge, type Registry } from "prom-client";

/** The state of the link to one peer. Mergers report the copy's lag, so that it still shows if a replicator dies. */
export class LinkMetrics {
  readonly #reachable: Gauge.Internal<"peer">;
  readonly #mismatches: Gauge.Internal<"peer">;

  constructor(registry: Registry, peer: string) {
    const series = (name: string, help: string): Gauge.Internal<"peer"> => {
      const gauge =
        (registry.getSingleMetric<"peer">(name) as Gauge<"peer"> | undefined) ??
        new Gauge({ name, help, labelNames: ["peer"], registers: [registry] });
      gauge.set({ peer }, 0);
      return gauge.labels({ peer });
    };
    this.#reachable = series("sketchd_peer_reachable", "1 if the peer's Kafka answered the last look.");
    this.#mismatches = series("sketchd_peer_mismatches", "Mismatches that keep sketches from being copied.");
  }

  reached(mismatches: number): void {
    this.#reachable.set(1);
    this.#mismatches.set(mismatches);
  }

  missed(): void {
    this.#reachable.set(0);
  }
}
