export type {
  AcceptAnswer,
  ContainsAnswer,
  CountAnswer,
  PostAnswer,
  ShownGap,
  SketchesAnswer,
  StatusAnswer,
} from "./answers.ts";
export { count } from "./count.ts";
export { describeGap } from "./gaps.ts";
export { readCountQuestion } from "./http/validation.ts";
export { queryRoutes } from "./http/routes.ts";
export type { SourcesAnswer } from "./http/writes.ts";
export { Inbox } from "./inbox.ts";
export { listenRedis } from "./redis/server.ts";
export { remoteShards } from "./remote-shards.ts";
export { windowFor } from "./time/steps.ts";
