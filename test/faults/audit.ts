// The final check of a run, once every write is acknowledged: the cluster's state must equal that of a fault-free run.
import { isDeepStrictEqual } from "node:util";
import { apiAt, startSketchd, until } from "../support/index.ts";
import { Checker } from "./checker.ts";
import type { Cluster } from "./cluster.ts";
import { chunksOf, type Event, lineOf, PAGES, SKETCHES } from "./events.ts";
import { auditOutputs } from "./outputs.ts";
import { Asker, type Cells, windowRangesOf, windowsOf } from "./questions.ts";

const EVENTS_PER_CALL = 10_000;

/** Checks the cluster as the faults left it, and again after it has been restored from Kafka alone. */
export async function audit(cluster: Cluster) {
  const { events, deletedAt, violations } = cluster.checker;
  const expected = await faultFreeState(events, (event) => !deletedAt.has(event));
  const records = (await cluster.brokers.ends(cluster.topics.intact)).reduce((sum, end) => sum + end);

  async function compare(when: string) {
    // A separate checker, so that these answers don't count as progress, and so that no gap is allowed in them.
    const final = new Checker();
    final.sending(events);
    final.acknowledged(events, 0);
    for (const event of deletedAt.keys()) final.deletedAt.set(event, 0);
    const asker = new Asker(final, () => cluster.url());
    asker.added.push(...cluster.asker.added);
    for (const [name, answer] of await stateOf(asker, events)) {
      if (!isDeepStrictEqual(answer, expected.get(name)))
        final.violations.push(`${name} differs from the fault-free run's`);
    }
    await asker.survey();

    // `added` counts records, and a resent event may be in the topic more than once.
    const addedOf = async () => (await apiAt(cluster.url()).status()).sketches.streamed.added;
    const added = await until(addedOf, "the counters");
    if (added !== records) final.violations.push(`added is ${added}, and the topic has ${records} records`);
    for (const violation of final.violations) violations.push(`${when}, ${violation}`);
  }

  await cluster.caughtUp();
  await compare("at the end");
  const outputRecords = violations.length === 0 ? await auditOutputs(cluster) : 0;
  await cluster.wipeMergers();
  await compare("restored from Kafka");
  const cells = [...expected.keys()].filter((name) => name.startsWith("the export")).length;
  return { cells, keys: events.length, records, outputRecords };
}

/** Its `pruned` never gets the events that were deleted. */
async function faultFreeState(events: readonly Event[], isKept: (event: Event) => boolean) {
  const sketches = { ...SKETCHES, streamed: { ...SKETCHES.streamed, source: "clicks" } };
  const config = { sources: { clicks: { time: "ts" }, intact: { time: "ts" } }, sketches };
  const standalone = await startSketchd("serve", { config });
  try {
    for (const [source, sent] of Object.entries({ clicks: events, intact: events.filter(isKept) })) {
      for (const some of chunksOf(sent, EVENTS_PER_CALL))
        await apiAt(standalone.url).post(source, Buffer.from(some.map(lineOf).join("\n")));
    }
    const unusedChecker = new Checker();
    return await stateOf(new Asker(unusedChecker, () => standalone.url), events);
  } finally {
    await standalone.kill();
  }
}

/** Every cell's export and count. The counts are needed because Redis's format drops the tokens and history bits. */
async function stateOf(asker: Asker, events: readonly Event[]): Promise<Map<string, unknown>> {
  const state = new Map<string, unknown>();
  async function note(question: "count" | "export", name: string, cells?: Cells) {
    state.set(
      `the ${question} of ${name}`,
      await until(() => asker[question](cells), `the ${question} of ${name}`),
    );
  }

  await note("count", "streamed");
  await note("export", "streamed");
  for (const range of windowRangesOf(events)) {
    await note("count", `windows from ${range.from}`, range);
    await note("count", `pruned's windows from ${range.from}`, { sketch: "pruned", ...range });
  }
  // A range of whole days reads rollups.
  const all = { sketch: "pruned", isTotal: true, from: 0, to: 24 * Math.ceil(windowsOf(events) / 24) };
  for (const [at, page] of [undefined, ...PAGES].entries()) {
    await note("count", `pruned's total ${at}`, { ...all, page });
    await note("export", `pruned's total ${at}`, { ...all, page });
  }
  for (let from = 0, windows = windowsOf(events); from < windows; from++) {
    await Promise.all(
      PAGES.map((page, at) => note("export", `page ${at}, window ${from}`, { page, from, to: from + 1 })),
    );
  }
  return state;
}
