// Versions of sketchd that each lack one mechanism, and the faults that should expose the lack.
import { apiAt, until } from "../support/index.ts";
import type { Patch } from "./bundle.ts";
import { PATIENCE_MS } from "./fleet.ts";
import type { Schedule } from "./schedule.ts";

/** With one shard, a zombie that rejoins gets nothing back. A hand-over would replay, and so repair, its damage. */
export const AIMED_SIZE = { shards: 1, merger: 2, worker: 1, query: 1 };

/** A stale checkpoint lands between two of the next owner's, and then the shard is restored from Kafka. */
const zombieCheckpoint: Schedule = async (cluster, _random, onFault) => {
  const mergers = cluster.running("merger");
  // Status names no owner while the second merger joins. A shard's first checkpoint may have no cells.
  const zombie = await until(
    async () => {
      const [{ owner }] = (await apiAt(cluster.url()).status()).shards;
      return mergers.find((node) => node.process.url === owner && node.hasLogged("checkpointed"));
    },
    "the shard's owner to checkpoint",
    PATIENCE_MS,
  );
  const twoCheckpoints = (before = cluster.countLogged("checkpointed")) =>
    until(() => cluster.countLogged("checkpointed") >= before + 2, "two more checkpoints", PATIENCE_MS);
  await zombie.pause("before a checkpoint");
  // The heir's first has all that it replayed. By the second, the zombie's cells have had their last keys.
  await twoCheckpoints();
  zombie.resume();
  await zombie.logs("released the shard");
  onFault("pause a merger");
  // The zombie's old offset would make a restore replay what it overwrote. A later checkpoint moves that on.
  await twoCheckpoints();
  await cluster.wipeMergers();
  onFault("wipe a data directory");
};

const deathBeforePublishing: Schedule = async (cluster, _random, onFault) => {
  const [worker] = cluster.running("worker");
  await worker.pause("before publishing");
  await worker.kill();
  await worker.start();
  await cluster.caughtUp();
  onFault("kill a worker in a flush");
};

/** A zombie that wakes to a lapsed session abandons its checkpoint, and mostly does so before Kafka must refuse it. */
const NO_ABANDONING: Patch = {
  file: "services/merger/src/shard.ts",
  find: "await this.#table.close();",
  replace: "",
};

const PUBLISH = "await Promise.all(Array.from(folded,";
const COMMIT = "await Promise.all(flushes.map(async ({ commit }) => commit?.()));";

interface Aim {
  name: string;
  schedule: Schedule;
  /** Versions that must come through. */
  controls: Record<string, Patch[]>;
  /** Versions that must be caught. */
  mutants: Record<string, Patch[]>;
}

export const AIMS: Aim[] = [
  {
    name: "a zombie's checkpoint",
    schedule: zombieCheckpoint,
    controls: { "to the real code": [], "with only the fence to stop it": [NO_ABANDONING] },
    mutants: {
      "without fencing": [
        NO_ABANDONING,
        {
          file: "packages/kafka/src/table/producer.ts",
          find: "`${client.topic}-${partition}`",
          replace: "`${client.topic}-${partition}-${Math.random()}`",
        },
      ],
    },
  },
  {
    name: "a worker's death before it publishes",
    schedule: deathBeforePublishing,
    controls: { "to the real code": [] },
    mutants: {
      "with commit before publish": [
        { file: "services/worker/src/worker.ts", find: COMMIT, replace: "" },
        { file: "services/worker/src/worker.ts", find: PUBLISH, replace: `${COMMIT} ${PUBLISH}` },
      ],
      "with an asOf that doesn't wait for workers": [
        {
          file: "services/merger/src/coverage/freshness.ts",
          find: "standingOf(each.sketch, sample.bounds, committed).isCaughtUp",
          replace: "true",
        },
      ],
    },
  },
];
