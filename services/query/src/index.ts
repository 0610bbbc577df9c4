export type {
  AcceptAnswer,
  ContainsAnswer,
  CountAnswer,
  PostAnswer,
  ShownGap,
  SketchesAnswer,
  StatusAnswer,
} from "./answers.ts";
export { count } from "./questions/count.ts";
export { describeGap } from "./questions/gaps.ts";
export { readCountQuestion } from "./http/validation.ts";
export { queryRoutes } from "./http/routes.ts";
export type { SourcesAnswer } from "./http/writes.ts";
export { Inbox } from "./ingest/event-ingester.ts";
export { listenRedis } from "./redis/server.ts";
export { remoteShards } from "./shards/remote-shards.ts";
export { windowFor } from "./questions/time/steps.ts";
