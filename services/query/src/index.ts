export type { ContainsAnswer, CountAnswer, SketchesAnswer, StatusAnswer } from "./answers.ts";
export { queryRoutes } from "./http/routes.ts";
export { listenRedis } from "./redis/server.ts";
export { remoteShards } from "./remote-shards.ts";
