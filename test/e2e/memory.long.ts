import { apiAt, peakMib, processesPerTest, runSketchd, tempDir } from "../support/index.ts";

const start = processesPerTest();

const MiB = 2 ** 20;
const BUDGET_MIB = 512;
const args = ["--memory", `${BUDGET_MIB}MB`];
const range = (length) => Array.from({ length }, (_, index) => index);

/** Runs `work`, and returns the longest that /healthz took meanwhile. */
async function slowestProbeMs({ url }, work) {
  let [slowest, isDone] = [0, false];
  const probing = (async () => {
    while (!isDone) {
      const started = performance.now();
      await (await fetch(`${url}/healthz`)).text();
      slowest = Math.max(slowest, performance.now() - started);
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
  })();
  await Promise.all([work().finally(() => (isDone = true)), probing]);
  return slowest;
}

test("a million windows of one key are counted within the budget, and status shows their memory", async () => {
  const [WINDOWS, PER_POST] = [1_000_000, 100_000];
  const config = {
    sources: { ticks: { time: "ts" } },
    sketches: { users: { source: "ticks", type: "hll", key: "user", window: "1s" } },
  };
  const first = Date.now() - WINDOWS * 1000;
  const dataDir = tempDir();
  const checkMemory = async (server) => {
    const api = apiAt(server.url);
    expect((await api.count("users")).count).toBe(1);
    const { shards, memory } = await api.status();
    const [{ budgetBytes, residentBytes, uses }, ...others] = memory;
    expect([budgetBytes, others]).toEqual([BUDGET_MIB * MiB, []]);
    expect(uses.indexes).toBeGreaterThanOrEqual(12 * WINDOWS);
    expect(shards.reduce((sum, { memoryBytes }) => sum + memoryBytes, 0)).toBeGreaterThanOrEqual(
      uses.indexes,
    );
    expect(residentBytes / MiB).toBeGreaterThan(peakMib(server.pid) / 4);
    expect(await api.metric('sketchd_memory_used_bytes{use="indexes"}')).toBe(uses.indexes);
    expect(peakMib(server.pid)).toBeLessThan(BUDGET_MIB);
  };

  const server = await start("serve", { config, args, dataDir });
  const slowestMs = await slowestProbeMs(server, async () => {
    for (let at = 0; at < WINDOWS; at += PER_POST) {
      const lines = range(PER_POST).map((index) => `{"ts":${first + 1000 * (at + index)},"user":"ada"}`);
      await apiAt(server.url).post("ticks", Buffer.from(lines.join("\n")));
    }
    await checkMemory(server);
  });
  // The chart's probes wait this long.
  expect(slowestMs).toBeLessThan(5000);

  await server.kill();
  await checkMemory(await start("serve", { config, args, dataDir }));
}, 180_000);

test("2,000 questions at once all succeed, and only one that could never fit is refused", async () => {
  const config = {
    sources: { clicks: {} },
    sketches: {
      users: { source: "clicks", type: "hll", key: "user", by: ["page"] },
      wide: { source: "clicks", type: "hll", key: "user", by: ["name", "part"] },
    },
  };
  const server = await start("serve", { config, args: ["--memory", "340MB"] });
  const api = apiAt(server.url);
  await api.post(
    "clicks",
    range(40).map((page) => ({ page, user: range(page + 1) })),
  );
  const questions = ["", "by=page&top=3", "where.page=7"];
  const expected = [40, 40, 8];
  const answers = await Promise.all(range(2000).map((index) => api.count("users", questions[index % 3])));
  expect(answers.map(({ count }) => count)).toEqual(range(2000).map((index) => expected[index % 3]));

  // 20 MB of names.
  for (const part of range(5))
    await api.post(
      "clicks",
      range(500).map((name) => ({ name: `${part} ${name}`.padEnd(8000), part, user: 1 })),
    );
  expect((await api.count("wide", "by=name&top=1")).rows).toHaveLength(1);
  await expect(api.count("wide", "by=name")).rejects.toMatchObject({
    status: 400,
    message: expect.stringContaining("all that --memory 340MB leaves for one question"),
  });
  expect(peakMib(server.pid)).toBeLessThan(340);
  expect((await api.status()).memory[0].uses.questions).toBe(0);
}, 120_000);

test("a budget that is no size, or too small, is refused", async () => {
  const [noUnit, small] = await Promise.all([
    runSketchd(["serve", "--memory", "512"]),
    runSketchd(["demo", "--port", "0"], { SKETCHD_MEMORY: "64Mi" }),
  ]);
  expect([noUnit.code, small.code]).toEqual([1, 1]);
  expect(noUnit.stderr).toContain("a size with a unit");
  expect(small.stderr).toMatch(/--memory 64MB is too little; this command needs at least \d+MB/);
});
