// Network partitions, in which a merger stays in its group and only standbys can answer for it.
import { sleep } from "@sketchd/async";
import { apiAt, until } from "../support/index.ts";
import type { Cluster } from "./cluster.ts";
import type { Fault } from "./faults.ts";
import { type Link, WAIT_TIMEOUT_MS } from "./fleet.ts";
import type { Schedule } from "./schedule.ts";

async function whileSilent(link: Link, act: () => Promise<unknown>): Promise<void> {
  link.silent = true;
  await act();
  link.silent = false;
  // The connections have lost bytes, which real TCP never does, so they can't be used again.
  link.cut();
}

/** The other query process still posts to the merger, so its standbys must catch up with those writes. */
export const partition: Fault<Cluster> = async (cluster, random) => {
  const [query, merger] = (["query", "merger"] as const).map((role) =>
    random.pick(cluster.nodes.filter((node) => node.role === role && (node.shouldRun || node.reserved))),
  );
  await whileSilent(await query.linkTo(merger.port), () => sleep(random.between(2000, 8000)));
};

/** The owner acknowledges a post that its standby can't have seen, and then only the standby can be reached. */
export const standbyBehind: Schedule = async (cluster, _random, onFault) => {
  const [[owner], [query]] = [cluster.running("merger"), cluster.running("query")];
  const { asker, brokers, checker, load } = cluster;
  const brokerPort = Number(brokers.addresses[0].split(":").at(-1));
  cluster.bundle.prolongSessions();
  const standby = await cluster.add("merger", [brokerPort]);
  const hasStandby = async () => (await apiAt(cluster.url()).status()).shards[0].standbys;
  await until(hasStandby, "a standby", WAIT_TIMEOUT_MS);

  const toOwner = await query.linkTo(owner.port);
  const standbyAnswers = async (before = cluster.standbyAnswers) =>
    (await asker.contains(checker.events.slice(-100), 0)) && cluster.standbyAnswers > before;
  await whileSilent(toOwner, () => until(() => standbyAnswers(), "the standby to answer", WAIT_TIMEOUT_MS));

  await whileSilent(await standby.linkTo(brokerPort), async () => {
    const posted = await load.post();
    toOwner.silent = true;
    // The real code gives no answer until one of the links is back.
    await Promise.race([asker.contains(posted, 0), sleep(3000)]);
  });
  await whileSilent(toOwner, () => until(() => standbyAnswers(), "the standby to catch up", WAIT_TIMEOUT_MS));
  await cluster.caughtUp(WAIT_TIMEOUT_MS);
  onFault("cut a standby off from Kafka, and its owner from the query process");
};
