import type { Cluster } from "../client/cluster.ts";
import type { Address } from "../client/messages.ts";
import { type Delivery, type Demand, Fetcher } from "./fetcher.ts";

/** A follower that has left the in-sync set still serves fetches, ever staler. Only its leader can tell, so ask often. */
const DETOUR_MS = 10_000;

/** Chooses the broker that one reader fetches from: the leader, or the nearer replica that it names (KIP-392). */
export class Route {
  readonly #cluster: Cluster;
  readonly #rack: string;
  /** While it lasts, the reader fetches from `replica`. Without one it stays with the leader, by naming no rack. */
  #detour: { readonly replica: Address | undefined; readonly until: number } | undefined;

  constructor(cluster: Cluster, mayUseFollower: boolean) {
    this.#cluster = cluster;
    this.#rack = mayUseFollower ? cluster.rack : "";
  }

  async fetch(leader: Address, demand: Omit<Demand, "until">): Promise<Delivery> {
    const detour = this.#detour && performance.now() < this.#detour.until ? this.#detour : undefined;
    const rack = detour && !detour.replica ? "" : this.#rack;
    const fetcher = Fetcher.of(this.#cluster, detour?.replica ?? leader, rack);
    try {
      const delivery = await fetcher.fetch({ ...demand, until: detour?.until ?? Infinity });
      if (delivery.preferredReplica >= 0) this.#turnTo(this.#cluster.brokerWithId(delivery.preferredReplica));
      return delivery;
    } catch (error) {
      // The leader would name the same replica again, even one that this process can't reach.
      if (detour?.replica && !demand.signal.aborted) this.#turnTo(undefined);
      throw error;
    }
  }

  #turnTo(replica: Address | undefined): void {
    this.#detour = { replica, until: performance.now() + DETOUR_MS };
  }
}
