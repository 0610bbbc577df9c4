// A steady stream of page views, as from a producer with Kafka's default linger. sketchd's own client writes them, since
// kafkajs would take more of the shared cores than all that is measured.
import { setTimeout } from "node:timers/promises";
import { Client } from "../../../packages/kafka/src/client/client.ts";
import { Cluster } from "../../../packages/kafka/src/client/cluster.ts";
import { produceOne } from "../../../packages/kafka/src/client/produce.ts";
import { encodeBatch } from "../../../packages/kafka/src/records/encode.ts";
import { type View, views } from "../workload.ts";
import type { Context } from "./section.ts";
import { PARTITIONS } from "./topics.ts";
import { Truth } from "./truth.ts";

const LINGER_MS = 5;

export class LiveLoad {
  readonly truth = new Truth();
  readonly #cluster: Cluster;
  readonly #client: Client;
  readonly #views: Iterator<View>;

  /** All calls of `send` together may take `events`. */
  constructor({ brokers }: Context, topic: string, events: number) {
    this.#cluster = new Cluster(brokers, console);
    this.#client = new Client(this.#cluster, topic);
    this.#views = views(events);
  }

  /** Sends each batch to the next partition. `onBatch` gets an id in it, and when it was due, however late it is sent. */
  async send(perSecond: number, seconds: number, onBatch?: (id: string, dueAt: number) => void) {
    const startedAt = performance.now();
    const acknowledgements = [];
    for (let sent = 0; sent < (1000 * seconds) / LINGER_MS; sent++) {
      const batch = Array.from({ length: (perSecond * LINGER_MS) / 1000 }, () => this.#views.next().value);
      for (const view of batch) this.truth.add(view);
      const bytes = encodeBatch(batch.map(({ json }) => ({ value: Buffer.from(json) })));
      const dueAt = startedAt + sent * LINGER_MS;
      while (performance.now() < dueAt) await setTimeout(dueAt - performance.now());
      onBatch?.(batch[0].id, dueAt);
      acknowledgements.push(produceOne(this.#client, { partition: sent % PARTITIONS, bytes }));
    }
    await Promise.all(acknowledgements);
  }

  close(): void {
    this.#cluster.close();
  }
}
