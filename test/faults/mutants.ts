// Versions of sketchd that each lack one mechanism, and the faults that should expose the lack.
import { apiAt, until } from "../support/index.ts";
import type { Patch } from "./bundle.ts";
import { deleteBehindWorker } from "./deletions.ts";
import { EVENTS_PER_WINDOW } from "./events.ts";
import { WAIT_TIMEOUT_MS } from "./fleet.ts";
import { recreateSource, trimUnread, truncateSource } from "./losses.ts";
import type { Schedule } from "./schedule.ts";
import { standbyBehind } from "./standbys.ts";

/** With one shard, a zombie that rejoins is assigned nothing. A hand-over would replay the deltas and repair its damage. */
export const AIMED_SIZE = { shards: 1, merger: 1, worker: 1, query: 1 };

/** A stale checkpoint lands between two of the next owner's, and then the shard is restored from Kafka. */
const zombieCheckpoint: Schedule = async (cluster, _random, onFault) => {
  const [zombie] = cluster.running("merger");
  const twoCheckpoints = (before = cluster.countLogged("checkpointed")) =>
    until(() => cluster.countLogged("checkpointed") >= before + 2, "two more checkpoints", WAIT_TIMEOUT_MS);
  // A shard's first checkpoints may have no cells.
  await twoCheckpoints();
  await zombie.pause("before a checkpoint");
  // Once the zombie's cells have had their last keys, late ones too, the successor writes them for the last time.
  await Promise.all([cluster.add("merger"), cluster.load.sends(2 * EVENTS_PER_WINDOW)]);
  await cluster.caughtUp(WAIT_TIMEOUT_MS);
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
  await cluster.load.sends(100);
  await cluster.caughtUp();
  await worker.pause("before publishing");
  await worker.kill();
  // The merger has then seen events that no worker has read, and `asOf` must not have passed them.
  const lag = async () => (await apiAt(cluster.url()).status()).sketches.visitors.lag;
  const before = await until(lag, "a lag", WAIT_TIMEOUT_MS);
  await until(async () => (await lag()) > before + 200, "the lag to grow", WAIT_TIMEOUT_MS);
  await cluster.asker.survey();
  await worker.start();
  await cluster.caughtUp();
  onFault("kill a worker in a flush");
};

/** Kafka deletes a topic's commits with it, so only a worker that keeps its session goes on from its old offsets. */
const sourceRecreated: Schedule = async (cluster, random, onFault) => {
  const [worker] = cluster.running("worker");
  cluster.bundle.prolongSessions();
  await worker.stop();
  await worker.start();
  await recreateSource(cluster, random, { refill: true });
  onFault("recreate the source");
};

const sourceTruncated: Schedule = async (cluster, random, onFault) => {
  await truncateSource(cluster, random);
  onFault("truncate the source");
};

const unreadTrimmed: Schedule = async (cluster, random, onFault) => {
  await trimUnread(cluster, random);
  onFault("trim unread events");
};

const deletionBehindWorker: Schedule = async (cluster, random, onFault) => {
  await cluster.load.sends(100);
  await deleteBehindWorker(cluster, random);
  await cluster.caughtUp();
  await cluster.asker.survey();
  onFault("delete cells behind a paused worker");
};

/** A zombie that wakes to a lapsed session abandons its checkpoint, and mostly does so before Kafka must refuse it. */
const NO_ABANDONING: Patch = {
  file: "services/merger/src/shard/shard.ts",
  find: "await this.#table.close();",
  replace: "",
};

const CODECS = "packages/kafka/src/client/codecs.ts";
const PUBLISH = "await Promise.all([this.#publishPending(), this.#readCatalog()]);";
const COMMIT = "await Promise.all(commits.map(async (commit) => commit?.()));";

export interface Aim {
  name: string;
  schedule: Schedule;
  /** If set, each run needs a broker of its own. */
  killsBroker?: boolean;
  /** None by default. */
  standbys?: number;
  /** What the checker must say of a mutant's answers. By default, that they omit keys. */
  finding?: string;
  /** Versions that must come through. */
  controls?: Record<string, Patch[]>;
  /** Versions that must be caught. */
  mutants?: Record<string, Patch[]>;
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
          file: "packages/kafka/src/table/table.ts",
          find: "`${topic}-${partition}`",
          // A process still fences itself. After a failed commit, its own open transaction would stall its restore.
          replace: "`${topic}-${partition}-${process.pid}`",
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
        // Otherwise the worker would mostly die in an early flush, which has no commit.
        { file: "services/worker/src/worker.ts", find: "queued.isEarly ?", replace: "false ?" },
      ],
      "with an asOf that doesn't wait for workers": [
        {
          file: "services/merger/src/shard/freshness.ts",
          find: "sourceProgressOf(each.sketch, sample.partitions, committed).isCaughtUp",
          replace: "true",
        },
      ],
    },
  },
  {
    name: "a standby that is behind while the owner is cut off",
    schedule: standbyBehind,
    standbys: 1,
    controls: { "to the real code": [] },
    mutants: {
      "with a standby that doesn't catch up": [
        {
          file: "services/merger/src/standby/standby.ts",
          find: "this.#context.endOf(this.#lease.partition)",
          replace: "Promise.resolve(this.#requireWarm().replica.follower.position)",
        },
      ],
    },
  },
  {
    // The run with one fault of every kind is the control.
    name: "a deletion behind a paused worker",
    schedule: deletionBehindWorker,
    finding: "invents",
    mutants: {
      "with shards that take any delta": [
        {
          file: "services/merger/src/shard/follower.ts",
          find: "withoutDeleted(delta, deletions)",
          replace: "delta",
        },
      ],
      "without the source's ends": [
        {
          file: "services/worker/src/pending-cells.ts",
          find: "withoutDeleted(folded, this.#deletions)",
          replace: "folded",
        },
      ],
    },
  },
  {
    name: "a source that is recreated and refilled",
    schedule: sourceRecreated,
    mutants: {
      // A topic's name stands in for its id everywhere but in the bytes of a fetch.
      "without the topic id": [
        {
          file: CODECS,
          find: "const id = readTopicId(decoder);",
          replace: "const id = name; (globalThis.topicIds ??= {})[name] = readTopicId(decoder);",
        },
        {
          file: CODECS,
          find: "const topicId = readTopicId(decoder);",
          replace: "const real = readTopicId(decoder), topicId = globalThis.topicNames[real];",
        },
        {
          file: CODECS,
          find: 'Buffer.from(run[0]!.topicId, "base64url")',
          replace: `((name, id = globalThis.topicIds[name]) => {
            (globalThis.topicNames ??= {})[id] = name;
            return Buffer.from(id, "base64url");
          })(run[0]!.topicId)`,
        },
      ],
    },
  },
  {
    name: "a partition that is truncated and refilled",
    schedule: sourceTruncated,
    killsBroker: true,
    mutants: {
      "without the epoch check": [
        {
          file: "packages/kafka/src/positions.ts",
          find: "await findDivergence(client, from)",
          replace: "undefined",
        },
      ],
    },
  },
  {
    name: "a trim of unread events",
    schedule: unreadTrimmed,
    mutants: {
      "without gaps": [
        {
          file: "services/merger/src/state/coverage/coverage.ts",
          find: "get gaps(): Gap[] {",
          replace: "get gaps(): Gap[] { return [];",
        },
      ],
    },
  },
  {
    // This is the control for the three mutants above. One run saves two starts and two audits.
    name: "a source that is recreated, truncated and trimmed in turn",
    async schedule(...run) {
      for (const schedule of [sourceRecreated, sourceTruncated, unreadTrimmed]) await schedule(...run);
    },
    killsBroker: true,
    controls: { "to the real code": [] },
  },
];
