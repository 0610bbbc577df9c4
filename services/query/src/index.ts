export type * from "./answers.ts";
export { queryRoutes } from "./http/routes.ts";
export { readCountQuestion } from "./http/validation.ts";
export { EventIngester } from "./ingest/event-ingester.ts";
export { count } from "./questions/count.ts";
export { describeGap } from "./questions/gaps.ts";
export { windowFor } from "./questions/time/steps.ts";
export { listenRedis } from "./redis/server.ts";
export { remoteShards } from "./shards/remote-shards.ts";
