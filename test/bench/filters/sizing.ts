// How well a filter with no `capacity` sizes itself, and how fast it is then. Exits 1 on a missed target.
// Usage: tsx test/bench/filters/sizing.ts [SKETCHD_JS], where SKETCHD_JS is another build to compare lookups with.
import { median } from "../measure.ts";
import { apiAt, type Sketchd, startKafka, startSketchd, uniqueName } from "../../support/index.ts";
import { report, untilIdle } from "../installation.ts";
import { assertHasDay, ERROR_RATE, idsOfDay, lookUpAbsent, WEEKLY } from "./ids.ts";

const [, , baseline] = process.argv;
const WEEK = [6, 5, 4, 3, 2, 1, 0];
const ROUNDS = 5;
const WARM_UP_SECONDS = 10;

const cluster = await startKafka();
const started: Sketchd[] = [];

async function serve(script?: string): Promise<Sketchd> {
  const kafka = { brokers: cluster.brokers, prefix: uniqueName("sketchd") };
  const config = { kafka, sources: { clicks: { time: "ts" } }, sketches: { seen: WEEKLY } };
  started.push(await startSketchd("serve", { config, program: script && [process.execPath, script] }));
  return started.at(-1)!;
}

/** Posts these days' ids, and returns the bits of memory that the filter then takes. */
async function feed(server: Sketchd, days: number[], idsPerDay: number): Promise<number> {
  const api = apiAt(server.url);
  for (const day of days) for (const chunk of idsOfDay(day, idsPerDay)) await api.post("clicks", chunk);
  // The merger checkpoints a few seconds after a burst, so it must be idle more than once.
  for (let round = 0; round < 3; round++) await untilIdle(server, 120_000);
  for (const day of days) await assertHasDay(server.url, day, idsPerDay);
  return 8 * (await api.metric('sketchd_bloom_memory_bytes{sketch="seen"}'));
}

async function reportRate(what: string, { url }: Sketchd): Promise<void> {
  const { observedRate, reportedRate } = await lookUpAbsent(url, 50_000, 6, 40);
  report(`${what}, false positives`, Number((100 * observedRate).toFixed(4)), "%", 100 * ERROR_RATE);
  report(`${what}, reported rate`, Number((100 * reportedRate).toFixed(4)), "%", 100 * ERROR_RATE);
}

const tenths = (value: number): number => Number(value.toFixed(1));

try {
  const idsPerDay = 2_857_000;
  const week = await serve();
  const firstDayBits = await feed(week, WEEK.slice(0, 1), idsPerDay);
  const weekBits = await feed(week, WEEK.slice(1), idsPerDay);
  report("the first week of 20M ids", tenths(weekBits / (7 * idsPerDay)), "bits a key", 34);
  const steadyBits = (weekBits - firstDayBits) / (6 * idsPerDay);
  report("a steady stream", tenths(steadyBits), "bits a key", 30);
  report(
    "a steady stream, when its eighth window has just begun",
    tenths((steadyBits * 8) / 7),
    "bits a key",
    30,
  );
  await reportRate("the first week", week);
  await week.kill();

  const jumping = await serve();
  await feed(jumping, WEEK.slice(0, 5), 200_000);
  const bits = await feed(jumping, WEEK.slice(5), 20_000_000);
  console.log(`a hundredfold jump: ${tenths(bits / 41e6)} bits a key`);
  await reportRate("a hundredfold jump", jumping);
  await jumping.kill();

  const builds = [await serve(), ...(baseline ? [await serve(baseline)] : [])];
  const rates = builds.map((): number[] => []);
  for (const [index, build] of builds.entries())
    console.log(
      `50M ids, ${index ? "baseline" : "this build"}: ${tenths((await feed(build, WEEK, 7_143_000)) / 50e6)} bits a key`,
    );
  for (const { url } of builds) await lookUpAbsent(url, 1000, WARM_UP_SECONDS);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, { url }] of builds.entries())
      rates[index].push((await lookUpAbsent(url, 1000, 3)).keysPerSecond);
  }
  const [ours, theirs] = rates.map(median);
  console.log(`50M ids, absent keys a second: ${ours}${theirs ? `, and ${theirs} in the baseline` : ""}`);
  if (theirs)
    report("a lookup's time against the baseline's", Number((theirs / ours).toFixed(3)), "times", 1 / 5);
} finally {
  await Promise.all(started.map((server) => server.kill()));
  await cluster.stop();
}
