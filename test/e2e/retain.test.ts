// What a change of `retain` deletes, and which range answers cover afterwards.
import {
  apiAt,
  configFile,
  describeWith,
  processesPerTest,
  runSketchd,
  sharedKafka,
  tempDir,
  uniqueName,
  until,
} from "../support/index.ts";

const start = processesPerTest();
const [HOUR, DAY] = [3_600_000, 86_400_000];
const IDS = { source: "clicks", type: "bitmap", key: "id" };
const sources = { clicks: { time: "ts" } };

test("730d changed to 24m stops the start and deletes nothing, until retainWas confirms it", async () => {
  const dataDir = tempDir();
  const configOf = (settings: object) => ({
    sources,
    sketches: { ids: { ...IDS, window: "1h", ...settings } },
  });
  const run = (command: string, settings: object) =>
    runSketchd([command, "--config", configFile(configOf(settings)), "--data-dir", dataDir], {
      SKETCHD_PORT: "0",
    });
  const serve = (settings: object) => start("serve", { config: configOf(settings), dataDir });

  const first = await serve({ retain: "730d" });
  await apiAt(first.url).post(
    "clicks",
    [0, 1, 700].map((id) => ({ id, ts: Date.now() - id * DAY })),
  );
  expect(await run("check", { retain: "24m" })).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/nothing was compared.* is in use/),
  });
  await first.stop();

  const refusal =
    /^sketchd: .*730d \(730 days\), and 24m \(24 minutes\).* add "retainWas: 730d" to the sketch$/m;
  for (const command of ["check", "serve"])
    expect(await run(command, { retain: "24m" })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(refusal),
    });

  const meant = await serve({ retain: "24mo" });
  expect((await apiAt(meant.url).count("ids")).count).toBe(3);
  await meant.stop();

  const confirmed = await serve({ retain: "24m", retainWas: "24mo" });
  expect((await apiAt(confirmed.url).count("ids")).count).toBe(1);
});

test("a sketch that is taken out of the configuration expires by its last retain", async () => {
  const dataDir = tempDir();
  const seen = { ...IDS, type: "bloom", window: "1s" };
  const serve = (sketches: object) => start("serve", { config: { sources, sketches }, dataDir });
  const memoryOf = async ({ url }) => (await apiAt(url).status()).shards[0].memoryBytes;

  const first = await serve({ seen: { ...seen, retain: "5s" } });
  const sent = Date.now();
  await apiAt(first.url).post("clicks", [{ id: 1, ts: sent }]);
  expect((await apiAt(first.url).contains("seen", [1])).present).toEqual([true]);
  await first.stop();

  const without = await serve({});
  await until(() => Date.now() > sent + 6000, "retain to pass");
  await until(async () => (await memoryOf(without)) === 0, "its window to be freed", 20_000);
  await without.stop();

  // Had the cells stayed, a longer retain would show them.
  const api = apiAt((await serve({ seen: { ...seen, retain: "1h" } })).url);
  expect((await api.contains("seen", [1])).present).toEqual([false]);
});

/** A day of events under `retain: 2h`, then a restart with `7d`. */
async function raiseRetain(backend: object, dataDirs: string[]) {
  const serve = (retain: string, dataDir: string) =>
    start("serve", {
      config: { ...backend, sources, sketches: { ids: { ...IDS, window: "1h", retain } } },
      dataDir,
    });
  const [first, began] = [await serve("2h", dataDirs[0]), Date.now()];
  const events = Array.from({ length: 24 }, (_, id) => ({ id, ts: began - id * HOUR }));
  await apiAt(first.url).post("clicks", events);
  await first.kill();

  const api = apiAt((await serve("7d", dataDirs[1])).url);
  const answer = await until(() => api.count("ids", "from=-30h"), "an answer");
  const from = Date.parse(answer.from);
  expect(from).toBeGreaterThan(began - 3 * HOUR);
  expect(from).toBeLessThanOrEqual(Date.now() - 2 * HOUR);
  const count = events.filter(({ ts }) => ts >= from).length;
  expect(answer).toMatchObject({ count, complete: false, exact: false });
}

test("a longer retain does not cover what the shorter one expired", () => {
  const dataDir = tempDir();
  return raiseRetain({}, [dataDir, dataDir]);
});

describeWith(["kafka"], "on Kafka", () => {
  test("a longer retain does not cover what the shorter one expired, also on an empty disk", () =>
    raiseRetain({ kafka: { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 2 } }, [
      tempDir(),
      tempDir(),
    ]));
});
