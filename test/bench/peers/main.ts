// sketchd beside what people would otherwise use, on one broker. Exits 1 on a missed target or a wrong answer. At full
// size it rewrites its part of docs/reference/performance.md. Sections that it doesn't run keep their last figures.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Argument, InvalidArgumentError, program } from "commander";
import { format } from "prettier";
import { tempDir } from "../../support/index.ts";
import { startBroker } from "./broker.ts";
import { codecs } from "./codecs.ts";
import { dedupe } from "./dedupe.ts";
import { division } from "./division.ts";
import { writeChart, writeSection } from "./docs.ts";
import { formats } from "./formats.ts";
import { growth } from "./growth.ts";
import { ingest } from "./ingest.ts";
import { interfaces } from "./interfaces.ts";
import { latency } from "./latency.ts";
import { whatIsMissing } from "./machine.ts";
import { sketches } from "./many-sketches.ts";
import { month } from "./month.ts";
import { pipeline } from "./pipeline.ts";
import { OUT } from "./programs.ts";
import { questions } from "./questions.ts";
import { redis } from "./redis.ts";
import { detailTables, targetsTable } from "./report.ts";
import { scan } from "./scan.ts";
import { isMet, type Result, type Section } from "./section.ts";
import { start } from "./start.ts";

const SECTIONS: Record<string, Section> = {
  pipeline,
  ingest,
  dedupe,
  questions,
  redis,
  latency,
  growth,
  month,
  sketches,
  division,
  formats,
  codecs,
  scan,
  start,
  interfaces,
};
const CHARTED = ["pipeline", "dedupe"];
const WITHOUT_KAFKA = ["scan", "start"];

function numberWhere(isValid: (value: number) => boolean, expected: string) {
  return (text: string) => {
    if (!isValid(Number(text))) throw new InvalidArgumentError(`Expected ${expected}.`);
    return Number(text);
  };
}

program
  .name("npm run bench:peers --")
  .addArgument(new Argument("[sections...]", "all by default").choices(Object.keys(SECTIONS)))
  .option(
    "--scale <share>",
    "of the full sizes",
    numberWhere((n) => n >= 0.01 && n <= 1, "0.01 to 1"),
    1,
  )
  .option(
    "--rounds <count>",
    "for each median",
    numberWhere((n) => n > 0 && n % 2 === 1, "an odd number"),
    3,
  )
  .parse();
const { scale, rounds } = program.opts();
const names = Object.keys(SECTIONS).filter(
  (name) => program.args.length === 0 || program.args.includes(name),
);

const needsKafka = names.some((name) => !WITHOUT_KAFKA.includes(name));
const missing = whatIsMissing({
  kafka: needsKafka,
  redis: ["pipeline", "questions", "redis", "interfaces"].some((name) => names.includes(name)),
  python: ["formats", "scan", "interfaces"].some((name) => names.includes(name)),
});
if (missing) program.error(`Can't run the benchmark: ${missing}.`, { exitCode: 2 });

// The scratch folder holds gigabytes of topics and stores, which must be deleted after Ctrl-C too.
const scratch = (process.env.SKETCHD_TEST_SCRATCH = tempDir());
process.on("exit", () => rmSync(scratch, { recursive: true, force: true, maxRetries: 5 }));
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
mkdirSync(OUT, { recursive: true });

const isFullSize = scale === 1 && rounds >= 3;
const fileOf = (name: string) => join(OUT, `${name}.json`);
const load = (name: string): Result | undefined =>
  existsSync(fileOf(name)) ? JSON.parse(readFileSync(fileOf(name), "utf8")) : undefined;

const brokerDir = tempDir();
const kafka = needsKafka ? await startBroker(brokerDir) : undefined;
const results: Record<string, Result> = {};
const context = {
  brokers: kafka?.brokers,
  brokerPid: kafka?.nodes[0].pid(),
  brokerDir,
  scale,
  rounds,
};
for (const name of names) {
  console.error(`${name}, at ${Math.round(process.uptime())} s`);
  try {
    results[name] = await SECTIONS[name](context);
    if (!isFullSize) continue;
    writeFileSync(fileOf(name), JSON.stringify(results[name], null, 2));
    await writeSection(name, results[name]);
  } catch (error) {
    console.error(`The section ${name} failed:`, error);
  }
}
await kafka?.stop();

const all = Object.values(results);
const isWhole = all.length === names.length;
console.log(await format(`${targetsTable(all)}\n\n${detailTables(all)}`, { parser: "markdown" }));
const charted = CHARTED.map(load);
if (isFullSize && CHARTED.some((name) => name in results) && charted.every(Boolean)) writeChart(charted);
process.exit(isWhole && all.every(({ rows }) => rows.every(isMet)) ? 0 : 1);
