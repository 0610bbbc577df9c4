export { sharedKafka } from "./kafka/broker.ts";
export { startKafka } from "./kafka/cluster.ts";
export { kafkaClasspath } from "./kafka/jars.ts";
export { describeWith } from "./needs.ts";
export { startRedis } from "./redis.ts";
export { freePort, tempDir, uniqueName } from "./scratch.ts";
export { until } from "./until.ts";
export { configFile, runSketchd, type Sketchd, startSketchd } from "./sketchd.ts";
