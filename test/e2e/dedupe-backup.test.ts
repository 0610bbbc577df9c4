// Two dedupe stages, with and without `order`, through a backup and a restore. The second test continues from the first.
import { execFileSync } from "node:child_process";
import { createReadStream } from "node:fs";
import { join } from "node:path";
import { readBackup } from "@sketchd/core";
import { IdList } from "../../services/dedupe/src/ids/id-list.ts";
import { readOutput } from "../faults/dedupe/output.ts";
import {
  apiAt,
  configFile,
  createScope,
  describeWith,
  runSketchd,
  sharedKafka,
  tempDir,
  uniqueName,
  until,
} from "../support/index.ts";
import { repeat } from "./regions.ts";

const ORDERS = { plain: false, ordered: "$key" };
const STAGES = Object.keys(ORDERS);
const EARLY = 2000;

/** Of ten events, one has no id, and three are copies of one from anywhere earlier. Some have no order value. */
function eventOf(n: number) {
  const first = n % 10 < 7 ? n : 10 * Math.floor(((n * 7919) % 1009) * (n / 10_090)) + 1;
  const id = n % 10 === 0 ? undefined : `id-${first}`;
  return { n, id, key: first % 7 === 0 ? null : `user-${first % 50}`, name: id ?? `idless-${n}` };
}

describeWith(["kafka", "kcat"], "a restored dedupe stage", () => {
  const scope = createScope();
  const sent: ReturnType<typeof eventOf>[] = [];
  const [file, dataDir] = [join(tempDir(), "backup"), tempDir()];
  let topics, topic, moved;
  beforeAll(async () => {
    topics = await scope.connect();
    topic = await topics.create(2);
  });
  afterAll(scope.close);

  function configOf(shards: number, prefix = uniqueName("sketchd")) {
    const stages = Object.entries(ORDERS).map(([name, order]) => [
      name,
      { source: "clicks", key: "id", within: "1h", order, output: uniqueName("unique") },
    ]);
    const kafka = { ...sharedKafka(), prefix, shards };
    return { kafka, sources: { clicks: { topic } }, dedupe: Object.fromEntries(stages) };
  }

  function send(count: number) {
    const events = Array.from({ length: count }, (_, index) => eventOf(sent.length + index));
    sent.push(...events);
    const messages = events.map(({ key, ...event }) => ({ key, value: JSON.stringify(event) }));
    return topics.send(topic, messages);
  }

  const restore = (config: object) => runSketchd(["restore", file, "--config", configFile(config)]);
  /** The first occurrences among the events from `from` to `to`. */
  const firsts = (from: number, to = sent.length) =>
    [...new Set(sent.slice(0, to).map(({ name }) => name))]
      .slice(new Set(sent.slice(0, from).map(({ name }) => name)).size)
      .sort();

  /** Waits for the stages, whose totals must count each event once, whichever installation took it. */
  async function expectTotals({ url }, lastLoss?: string) {
    const idless = sent.filter(({ id }) => !id).length;
    const forwarded = firsts(0).length - idless;
    const totals = {
      forwarded,
      ids: forwarded,
      idless,
      duplicate: sent.length - forwarded - idless,
      lost: 0,
    };
    const isThrough = (stage) =>
      stage.lag === 0 &&
      stage.routedLag === 0 &&
      stage.forwarded + stage.idless + stage.duplicate >= sent.length;
    const stages = await until(async () => {
      const all = Object.values((await apiAt(url).status()).dedupe);
      return all.every(isThrough) && all;
    }, "both stages");
    expect(stages).toMatchObject(STAGES.map(() => totals));
    expect(stages.map((stage) => stage.lastLoss?.cause)).toEqual(STAGES.map(() => lastLoss));
  }

  /** Kafka writes a transaction's markers after it has acknowledged the commit, so this waits for the `expected`. */
  function outputOf(config, stage: string, expected: string[]): Promise<string[]> {
    return until(async () => {
      const names: string[] = [];
      for await (const { value } of readOutput(config.kafka.brokers, config.dedupe[stage].output))
        names.push(JSON.parse(value).name);
      const found = new Set(names);
      return expected.every((name) => found.has(name)) && names.sort();
    }, `the output of ${stage}`);
  }

  async function savedIds(stage: string): Promise<Set<string>> {
    const ids = new Set<string>();
    let current;
    for await (const { section, rows } of readBackup(createReadStream(file), file)) {
      current = section ? section.dedupe : current;
      for (const { key, value } of (current === stage && rows?.rows) || []) {
        const block = IdList.ofBlock(key.startsWith("b/") ? value : new Uint8Array());
        for (let at = 0; at < block.length; at++) ids.add(/id-\d+$/.exec(`${Buffer.from(block.id(at))}`)[0]);
      }
    }
    return ids;
  }

  test("goes on in twice the shards from a backup under load, and repeats just what came after that", async () => {
    const config = configOf(2);
    await send(EARLY / 2);
    const head = await topics.admin.fetchTopicOffsets(topic);
    await send(EARLY / 2);
    const old = await scope.start("serve", { config });
    await expectTotals(old);

    const stopLoad = repeat(() => send(50), 10);
    const backup = await runSketchd(["backup", file, "--url", old.url]).finally(stopLoad);
    expect(backup).toMatchObject({ code: 0, stderr: expect.stringContaining('dedupe "ordered"') });
    const sections = [];
    for await (const { section } of readBackup(createReadStream(file), file))
      if (section) sections.push(section.dedupe);
    // Otherwise a stage would have the ids of events that the sketches, read earlier, lack.
    expect(sections).toEqual(["plain", "plain", "ordered", "ordered", "", ""]);
    const sentByThen = sent.length;
    await send(500);
    await expectTotals(old);
    await old.stop();
    const forwardedByOld = firsts(0);
    await send(500);
    const partitions = head.map(({ partition, high }) => ({ partition, offset: high }));
    await topics.admin.deleteTopicRecords({ topic, partitions });

    expect((await restore(configOf(3))).stderr).toMatch(/dedupe "plain".*a multiple of 2/);
    moved = configOf(4);
    expect(await restore(moved)).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/"plain" will forward again what it forwarded after the backup/),
    });
    const next = await scope.start("serve", { config: moved, dataDir });
    await expectTotals(next);
    await next.stop();

    for (const stage of STAGES) {
      expect(await outputOf(config, stage, forwardedByOld)).toEqual(forwardedByOld);
      const saved = await savedIds(stage);
      const withIds = firsts(0).filter((name) => name.startsWith("id-") && !saved.has(name));
      const output = await outputOf(moved, stage, [...withIds, ...firsts(sentByThen)]);
      expect(output.filter((name) => name.startsWith("id-"))).toEqual(withIds);
      expect(new Set([...output, ...firsts(0, EARLY)]).size).toBe(output.length + firsts(0, EARLY).length);

      // The routers began at the saved positions. kcat prints the routed batches, which hold events as they were sent.
      const read = ["-C", "-e", "-q", "-b", moved.kafka.brokers.join(), "-X", "fetch.wait.max.ms=10", "-t"];
      const routed = execFileSync("kcat", [...read, `${moved.kafka.prefix}-dedupe-${stage}-routed`]);
      expect(routed.includes(`{"n":${EARLY - 1},`)).toBe(false);
    }
  });

  test("comes from stopped mirrors to the same prefix, and reports that its source was recreated", async () => {
    const args = ["backup", file, "--config", configFile(moved), "--data-dir", dataDir];
    expect(await runSketchd(args)).toMatchObject({ code: 0 });
    const { prefix } = moved.kafka;
    const config = configOf(4, prefix);
    const { output } = config.dedupe.plain;
    const withReader = {
      ...config,
      sources: { ...config.sources, unique: { topic: output } },
      sketches: { ids: { source: "unique", type: "hll", key: "id" } },
    };
    await topics.remove(topic, ...["deltas", "state", "catalog"].map((name) => `${prefix}-${name}`));
    expect(await restore(config)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('dedupe "plain" has already run under this kafka.prefix'),
    });
    await topics.remove(
      ...STAGES.flatMap((stage) => ["routed", "state"].map((name) => `${prefix}-dedupe-${stage}-${name}`)),
    );
    expect(await restore(withReader)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`missing from ids to topic ${output}, since dedupe "plain"`),
    });

    topics = await scope.connect();
    await topics.admin.createTopics({ topics: [{ topic, numPartitions: 2 }], waitForLeaders: false });
    await until(() => topics.admin.fetchTopicOffsets(topic), "the new source");
    const saved = sent.length;
    await send(500);
    await expectTotals(await scope.start("serve", { config }), "recreated");
    for (const stage of STAGES) expect(await outputOf(config, stage, firsts(saved))).toEqual(firsts(saved));
  });
});
