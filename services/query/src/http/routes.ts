import type { FastifyPluginAsync } from "fastify";
import { consoleRoutes } from "../console/routes.ts";
import { measureRequests } from "./metrics.ts";
import type { QueryOptions } from "../options.ts";
import { serveOpenApi } from "./openapi.ts";
import { readRoutes } from "./reads.ts";
import { validatorOf } from "./validation.ts";
import { eventRoutes, sketchRoutes } from "./writes.ts";

/** The public HTTP API. Its parsers and validators stay within it. */
export const queryRoutes: FastifyPluginAsync<QueryOptions> = async (app, options) => {
  measureRequests(app, options.registry);
  app.setValidatorCompiler(validatorOf);
  // The compiler has checked answers against their schemas, so none is checked again as it is sent.
  app.setSerializerCompiler(() => (answer) => JSON.stringify(answer));
  await serveOpenApi(app, options.version);
  for (const routes of [readRoutes, eventRoutes, sketchRoutes]) await app.register(routes, options);
  await app.register(consoleRoutes);
};
