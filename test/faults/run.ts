// One run: start a cluster, load and query it, inject faults, let it recover, and audit it.
import { inspect } from "node:util";
import { audit } from "./audit.ts";
import type { Brokers } from "./brokers.ts";
import type { Patch } from "./bundle.ts";
import { Cluster, type Size } from "./cluster.ts";
import { buildSketchd } from "./fleet.ts";
import { keepAsking } from "./questions.ts";
import { seeded } from "./random.ts";
import type { Schedule } from "./schedule.ts";

/** There are many clients, since each may wait seconds for a refusal. */
const ASKERS = 10;
/** The answers needed for each kind of question. Without it, a cluster that refuses everything would pass. */
const ANSWERS_PER_FAULT_MIN = 3;

interface Run {
  brokers: Brokers;
  seed: number;
  schedule: Schedule;
  size?: Size;
  mutation?: readonly Patch[];
  onFault?: (kind: string) => void;
  /** Where to leave the processes' logs. */
  logDir?: string;
}

/** The run has passed if it reports no `violations`, which are wrong answers, and no other `failures`. */
export async function runFaults(run: Run) {
  const { brokers, seed, schedule, size = { shards: 6, standbys: 1, merger: 3, worker: 2, query: 2 } } = run;
  const random = seeded(seed);
  const [forFaults, forLoad, forQuestions] = [random.fork(), random.fork(), random.fork()];
  const cluster = new Cluster(brokers, await buildSketchd(run.mutation), size, forLoad);
  const { checker, asker } = cluster;
  const faults: Record<string, number> = {};
  const failures: string[] = [];
  const fail = (error: unknown) => void failures.push(inspect(error));

  function onFault(kind: string) {
    faults[kind] = (faults[kind] ?? 0) + 1;
    run.onFault?.(kind);
  }

  async function breakAndHeal() {
    await cluster.start();
    const faultsOver = new AbortController();
    const tasks = [
      schedule(cluster, forFaults, onFault).finally(() => faultsOver.abort()),
      cluster.load.run(faultsOver.signal),
      ...Array.from({ length: ASKERS }, () => keepAsking(asker, forQuestions, faultsOver.signal)),
    ];
    await Promise.all(tasks.map((task) => task.catch(fail)));
    return failures.length + checker.violations.length === 0 ? audit(cluster) : undefined;
  }

  const audited = await breakAndHeal().catch(fail);
  await cluster.stop();
  if (run.logDir) cluster.saveLogs(run.logDir);

  const needed = ANSWERS_PER_FAULT_MIN * Object.values(faults).reduce((sum, count) => sum + count, 0);
  for (const [kind, count] of Object.entries(checker.checked))
    if (count < needed) failures.push(`only ${count} answers to ${kind} were checked, of ${needed} needed`);
  if (size.standbys > 0 && cluster.standbyAnswers < needed)
    failures.push(`standbys answered only ${cluster.standbyAnswers} reads, of ${needed} needed`);

  return {
    seed,
    faults,
    checked: checker.checked,
    incomplete: checker.incomplete,
    refused: asker.refused,
    standbyAnswers: cluster.standbyAnswers,
    acknowledgedPosts: checker.events.filter(({ via }) => via === "post").length,
    checkpoints: cluster.countLogged("checkpointed"),
    restores: cluster.countLogged("serving the shard"),
    lapsedSessions: cluster.countLogged("lost its partitions"),
    rebuiltDirectories: cluster.countLogged("rebuilding it from Kafka"),
    audited,
    violations: checker.violations,
    failures: [...cluster.crashes, ...failures],
  };
}
