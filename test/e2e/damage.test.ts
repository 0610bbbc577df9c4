// A disk that corrupts or loses bytes. Standalone refuses to start, and on Kafka the mirrors are rebuilt.
import { cpSync, readdirSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import {
  apiAt,
  asMessages,
  configFile,
  connectTopics,
  describeWith,
  flipBit,
  flipBitOf,
  processesPerTest,
  runSketchd,
  sharedKafka,
  tempDir,
  uniqueName,
  until,
} from "../support/index.ts";

const start = processesPerTest();
const sketches = { ids: { source: "clicks", type: "bitmap", key: "id" } };
const ids = (from, to) => Array.from({ length: to - from }, (_, index) => ({ id: from + index }));

function newestFile(dataDir, extension) {
  const name = readdirSync(join(dataDir, "leveldb")).findLast((name) => name.endsWith(extension));
  const path = join(dataDir, "leveldb", name);
  return { name, path, size: statSync(path).size };
}

describe("standalone", () => {
  const config = { sources: { clicks: {} }, sketches };
  const written = tempDir();
  beforeAll(async () => {
    const server = await start("serve", { config, dataDir: written });
    for (let from = 0; from < 2000; from += 100)
      await apiAt(server.url).post("clicks", ids(from, from + 100));
    await server.kill();
  });
  function copy() {
    const dataDir = tempDir();
    cpSync(written, dataDir, { recursive: true });
    return dataDir;
  }
  async function expectRefusal(dataDir, name) {
    const args = ["serve", "--port", "0", "--config", configFile(config), "--data-dir", dataDir];
    const { code, stderr } = await runSketchd(args);
    expect({ code, lines: stderr.trimEnd().split("\n") }).toEqual({
      code: 1,
      lines: [expect.stringMatching(`^sketchd: the data directory ${dataDir} is damaged: .*${name}.*backup`)],
    });
  }

  test.each([
    ["has a flipped bit", ({ path, size }) => flipBit(path, size * 4)],
    ["is cut short", ({ path, size }) => truncateSync(path, size >> 1)],
  ])("a journal that %s is refused, and nothing is deleted", async (_what, damage) => {
    const dataDir = copy();
    const journal = newestFile(dataDir, ".log");
    damage(journal);
    await expectRefusal(dataDir, journal.name);
    await expectRefusal(dataDir, journal.name);

    cpSync(newestFile(written, ".log").path, journal.path);
    const server = await start("serve", { config, dataDir });
    expect((await apiAt(server.url).count("ids")).count).toBe(2000);
  });

  test("a bit that flips in a table ends the process, and later starts are refused", async () => {
    const dataDir = copy();
    const server = await start("serve", { config, dataDir });
    const table = newestFile(dataDir, ".ldb");
    flipBit(table.path, table.size * 4);
    expect(await server.exited).toBe(1);
    expect(server.logs.at(-1).msg).toMatch(
      new RegExp(`^sketchd: .* is damaged: leveldb/${table.name}.*backup`),
    );
    await expectRefusal(dataDir, table.name);
  });
});

describeWith(["kafka"], "on Kafka", () => {
  let topics;
  beforeAll(async () => (topics = await connectTopics(sharedKafka().brokers)));
  afterAll(() => topics.close());

  async function setUp() {
    const topic = await topics.create(1);
    const kafka = { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 1 };
    return { topic, dataDir: tempDir(), base: { kafka, sources: { clicks: { topic } } } };
  }
  const rebuilds = ({ logs }) => logs.filter(({ msg }) => /is damaged.*rebuilding it from Kafka/.test(msg));

  test("a merger that finds damage exits, and its next start rebuilds the mirror", async () => {
    const { topic, dataDir, base } = await setUp();
    const options = { config: { ...base, sketches }, dataDir, args: ["--log-level", "debug"] };
    await topics.send(topic, asMessages(ids(0, 2000)));
    const first = await start("serve", options);
    await apiAt(first.url).caughtUp();
    await until(() => first.logs.some(({ msg }) => msg === "checkpointed"), "a checkpoint");
    await first.stop();

    const second = await start("serve", options);
    const table = newestFile(dataDir, ".ldb");
    flipBit(table.path, table.size * 4);
    expect(await second.exited).toBe(1);
    expect(second.logs.at(-1).msg).toMatch(new RegExp(`${table.name}.*will rebuild it from Kafka$`));

    const third = await start("serve", options);
    expect((await apiAt(third.url).count("ids")).count).toBe(2000);
    expect(rebuilds(third)).toHaveLength(1);
    expect(readdirSync(join(dataDir, "leveldb.damaged"))).toContain(table.name);
  });

  test("dedupe forwards no copy after a bit has flipped in a stored id", async () => {
    const { topic, dataDir, base } = await setUp();
    const clicks = { source: "clicks", key: "id", within: "1h", order: false, output: uniqueName("unique") };
    const options = { config: { ...base, dedupe: { clicks } }, dataDir };
    async function deduplicate(events) {
      await topics.send(topic, asMessages(events));
      const process = await start("dedupe", options);
      const counted = (outcome) =>
        apiAt(process.url).metric(`sketchd_dedupe_events_total{dedupe="clicks",outcome="${outcome}"}`);
      const counts = () => Promise.all([counted("forwarded"), counted("duplicate")]);
      await until(async () => (await counts()).reduce((a, b) => a + b) >= events.length, "the events");
      const result = [...(await counts()), rebuilds(process).length];
      await process.stop();
      return result;
    }

    expect(await deduplicate(ids(0, 3000))).toEqual([3000, 0, 0]);
    // This start moves the ids from the journal to a table.
    expect(await deduplicate(ids(0, 1))).toEqual([0, 1, 0]);
    // In a block, an id follows its length.
    expect(flipBitOf(dataDir, "\x04\0\0\x002999")).toMatch(/\.ldb$/);
    expect(await deduplicate(ids(0, 3001))).toEqual([1, 3000, 1]);
  });
});
