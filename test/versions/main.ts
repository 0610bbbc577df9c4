// `npm run test:versions`: the pipeline and dedupe on several releases of Kafka, each through a rolling restart.
import { rmSync } from "node:fs";
import { tempDir } from "../support/index.ts";
import { succeeds } from "../support/programs.ts";
import { buildGoProducer } from "./go-clients.ts";
import { RELEASES } from "./releases.ts";
import { checkRefusal, checkRelease } from "./run.ts";

const TOO_OLD = "3.0";

const names = process.argv.length > 2 ? process.argv.slice(2) : ["3.5", "3.9", "4"];
if (!names.every((name) => Object.hasOwn(RELEASES, name))) {
  console.error(`Usage: npm run test:versions -- [${Object.keys(RELEASES).sort().join("] [")}]`);
  process.exit(2);
}
if (!(succeeds("go", "version") && succeeds("kcat", "-V") && succeeds("javac", "-version"))) {
  console.error("This run needs Go, kcat, a JDK and Maven.");
  process.exit(2);
}

const scratch = (process.env.SKETCHD_TEST_SCRATCH = tempDir());
const goProducer = await buildGoProducer();
let passed = true;
for (const name of names) {
  const release = RELEASES[name];
  const startedAt = performance.now();
  console.log(`Kafka ${release.version} with ${release.zooKeeper ? "ZooKeeper" : "KRaft"}`);
  try {
    await (name === TOO_OLD ? checkRefusal(release) : checkRelease(release, goProducer, scratch));
    console.log(`  Passed in ${Math.round((performance.now() - startedAt) / 1000)} s`);
  } catch (error) {
    passed = false;
    console.log(`  FAILED. The logs are in ${scratch}\n`, error);
  }
}
if (passed) rmSync(scratch, { recursive: true });
process.exit(passed ? 0 : 1);
