import { setImmediate } from "node:timers/promises";
import { onAbort } from "@sketchd/async";
import { listAt } from "@sketchd/core";
import { Client, REQUEST_TIMEOUT_MS } from "../client/client.ts";
import { type Cluster, nameOf } from "../client/cluster.ts";
import { errorFor } from "../client/errors.ts";
import type { Address, FetchedPartition, FetchPosition } from "../client/messages.ts";
import { type FetchAccount, fetchers } from "./budget.ts";
import { type Held, ResponseMemory } from "./response-memory.ts";

const MiB = 1024 * 1024;
/** A batch that exceeds these still arrives whole, once its partition is the first in a request to have records. */
const LIMITS = { maxBytes: 4 * MiB, partitionBytesMax: 1 * MiB };
const MAX_WAIT_MS = { main: 2000, side: 20 };

type Lane = keyof typeof MAX_WAIT_MS;

/** One reader's wish for the records at a position. */
export interface Demand {
  readonly position: FetchPosition;
  readonly account: FetchAccount;
  /** Whether the reader still has other records to work on. */
  readonly isPrefetch: () => boolean;
  /** False if the reader had reached the partition's end, so that no memory need be reserved for a full response. */
  readonly isBehind: boolean;
  /** After this time, by `performance.now`, an empty result ends the wait too. */
  readonly until: number;
  readonly signal: AbortSignal;
}

/** One partition's part of a response. */
export interface Delivery extends FetchedPartition, Held {}

interface Waiter {
  readonly demand: Demand;
  readonly key: string;
  /** It is `idle` once a response has shown that the partition has nothing for it. */
  state: "behind" | "new" | "idle";
  /** How many requests in flight are for it. */
  requests: number;
  settle(result: Delivery | Error): void;
}

const known = new WeakMap<Cluster, Map<string, Fetcher>>();

/**
 * Fetches from one broker for all of a process's readers, on two connections.
 *
 * The main lane asks for every partition that a reader is waiting for, in a long poll. Kafka can't add a partition to
 * a poll that has begun, so a reader that comes meanwhile is served by the side lane, in short polls, until the main
 * lane's next request takes it over. A reader that is stalled waits for nothing, and so is in no request.
 */
export class Fetcher {
  readonly #broker: Address;
  readonly #rack: string;
  /** Oldest first. A reader that was served comes again at the end, so a full response favours each in turn. */
  readonly #waiters = new Set<Waiter>();
  #isPolling = false;

  /** A request names one rack or none, so readers that must stay with the leader have a fetcher of their own. */
  static of(cluster: Cluster, broker: Address, rack: string): Fetcher {
    const all = known.get(cluster) ?? new Map<string, Fetcher>();
    const key = `${nameOf(broker)} ${rack}`;
    const fetcher = all.get(key) ?? new Fetcher(cluster, broker, rack);
    known.set(cluster, all.set(key, fetcher));
    return fetcher;
  }

  private constructor(cluster: Cluster, broker: Address, rack: string) {
    this.#broker = broker;
    this.#rack = rack;
    for (const lane of ["main", "side"] as const) void this.#run(lane, new Client(cluster, ""));
  }

  /** Resolves once the broker has records for the demand, or names another replica. It does not retry. */
  fetch(demand: Demand): Promise<Delivery> {
    return new Promise((resolve, reject) => {
      let stopListening: (() => void) | undefined = undefined;
      const settle = (result: Delivery | Error): void => {
        this.#waiters.delete(waiter);
        stopListening?.();
        if (result instanceof Error) reject(result);
        else resolve(result);
      };
      const state = demand.isBehind ? "behind" : "new";
      const waiter: Waiter = { demand, key: keyOf(demand.position), state, requests: 0, settle };
      this.#waiters.add(waiter);
      stopListening = onAbort([demand.signal], () => settle(new Error("reading was stopped")));
      fetchers.notify();
    });
  }

  async #run(lane: Lane, client: Client): Promise<void> {
    const hasWork = (): boolean => {
      if (lane === "side" && !this.#isPolling) return false;
      for (const waiter of this.#waiters) if (isDue(waiter, lane)) return true;
      return false;
    };
    while (await fetchers.until(hasWork, { signal: client.closed })) {
      const selected = this.#select(lane);
      if (selected.size > 0) await this.#poll(lane, client, selected);
    }
  }

  /** The waiters for one request, by partition. Readers of one partition can share it only at the same position. */
  #select(lane: Lane): Map<string, Waiter[]> {
    const selected = new Map<string, Waiter[]>();
    for (const waiter of this.#waiters) {
      if (!isDue(waiter, lane)) continue;
      const { position } = waiter.demand;
      const { offset, leaderEpoch } = selected.get(waiter.key)?.[0]?.demand.position ?? position;
      if (offset === position.offset && leaderEpoch === position.leaderEpoch)
        listAt(selected, waiter.key).push(waiter);
    }
    return selected;
  }

  async #poll(lane: Lane, client: Client, selected: ReadonlyMap<string, Waiter[]>): Promise<void> {
    const waiters = [...selected.values()].flat();
    const behind = new Set(
      waiters.flatMap(({ state, demand }) => (state === "behind" ? demand.account : [])),
    );
    const reservations = Array.from(behind, (account) => account.charge(LIMITS.maxBytes));
    for (const waiter of waiters) waiter.requests++;
    if (lane === "main") this.#isPolling = true;
    fetchers.notify();

    const maxWaitMs = MAX_WAIT_MS[lane];
    const partitions = Array.from(selected.values(), ([first]) => first!.demand.position);
    const request = { ...LIMITS, maxWaitMs, rack: this.#rack, partitions };
    const response = await client
      .send(this.#broker, "Fetch", request, maxWaitMs + REQUEST_TIMEOUT_MS)
      .catch((error: Error) => error);

    // The readers come again during this turn of the event loop, and work on their records only after it. Waiting for
    // it from here puts the next request between the two, so that the broker works while the readers do.
    const readersHaveComeAgain = setImmediate();
    if (lane === "main") this.#isPolling = false;
    for (const waiter of waiters) waiter.requests--;
    if (response instanceof Error) for (const waiter of waiters) waiter.settle(response);
    else this.#deliver(response.partitions, selected);
    for (const release of reservations) release();
    await readersHaveComeAgain;
    fetchers.notify();
  }

  #deliver(partitions: readonly FetchedPartition[], selected: ReadonlyMap<string, Waiter[]>): void {
    const memory = new ResponseMemory(partitions.map(({ bytes }) => bytes));
    const first = partitions.find(({ bytes }) => bytes.length > 0);
    const now = performance.now();
    for (const fetched of partitions) {
      const { errorCode, bytes, preferredReplica, lastStableOffset } = fetched;
      for (const waiter of selected.get(keyOf(fetched)) ?? []) {
        // Its reader has stopped, or the other lane has served it.
        if (!this.#waiters.has(waiter)) continue;
        const { account, position, until } = waiter.demand;
        if (errorCode !== 0) {
          waiter.settle(errorFor(errorCode));
        } else if (bytes.length === 0 && preferredReplica < 0 && now < until) {
          waiter.state = lastStableOffset > position.offset ? "behind" : "idle";
        } else {
          waiter.settle({ ...fetched, ...memory.hold(bytes, account), followsOthers: fetched !== first });
        }
      }
    }
    memory.freeIfUnused();
  }
}

/** The main lane also takes the idle waiters that the side lane is polling, or the side lane would never rest. */
function isDue({ demand, state, requests }: Waiter, lane: Lane): boolean {
  const isFree = requests === 0 || (lane === "main" && state === "idle");
  return isFree && demand.account.admits(demand.isPrefetch());
}

function keyOf({ topicId, partition }: Pick<FetchPosition, "topicId" | "partition">): string {
  return `${topicId}/${partition}`;
}
