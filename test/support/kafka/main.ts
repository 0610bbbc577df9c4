// `npm run kafka`: runs the tests' broker until Ctrl-C.
import { once } from "node:events";
import { createServer } from "node:net";
import { startBroker } from "./broker.ts";

const PORT = 9092;
const ADDRESS = `127.0.0.1:${PORT}`;

function fail(reason: string): never {
  console.error(`Can't start Kafka on ${ADDRESS}: ${reason}.`);
  process.exit(1);
}

const probe = createServer().listen(PORT, "127.0.0.1");
await once(probe, "listening").catch((error) => fail(error.message));
await once(probe.close(), "close");

console.log("Starting Apache Kafka...");
const broker = await startBroker(PORT);
if (typeof broker === "string") fail(broker);

// Creates the topics that are named on the command line, since auto-creation is off.
const topics = process.argv.slice(2);
if (topics.length > 0) {
  const { Kafka, logLevel } = (await import("kafkajs")).default;
  const admin = new Kafka({ brokers: [ADDRESS], logLevel: logLevel.NOTHING }).admin();
  try {
    await admin.connect();
    await admin.createTopics({
      topics: topics.map((topic) => ({ topic, numPartitions: 4 })),
      waitForLeaders: false,
    });
    await admin.disconnect();
  } catch (error) {
    await broker.stop();
    fail(`could not create ${topics.join(", ")}: ${(error as Error).message}`);
  }
}

console.log(`
Kafka is listening on ${ADDRESS}. Ctrl-C stops it and deletes its data.
${topics.length > 0 ? `Topics: ${topics.join(", ")}` : "It creates no topic by itself. To start with some: npm run kafka -- TOPIC..."}

  Send it events:        kcat -P -b ${ADDRESS} -t ${topics[0] ?? "TOPIC"} < events.ndjson
  Point sketchd at it:   kafka: { brokers: ["${ADDRESS}"] }
  Run the tests on it:   SKETCHD_TEST_BROKERS=${ADDRESS} npm test
`);

// Signal handlers alone don't keep a process alive.
setInterval(() => {}, 3_600_000);
await new Promise((resolve) => process.on("SIGINT", resolve).on("SIGTERM", resolve).on("SIGHUP", resolve));
await broker.stop();
process.exit(0);
