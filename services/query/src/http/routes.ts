import type { FastifyPluginAsync } from "fastify";
import { consoleRoutes } from "../console/routes.ts";
import type { QueryOptions } from "../options.ts";
import { gaugeRoutes } from "../outputs/gauges/routes.ts";
import { backupRoutes } from "./backup.ts";
import { countRoutes } from "./count.ts";
import { measureRequests } from "./metrics.ts";
import { serveOpenApi } from "./openapi.ts";
import { readRoutes } from "./reads.ts";
import { validatorOf } from "./validation.ts";
import { eventRoutes, sketchRoutes } from "./writes.ts";

/** The public HTTP API. Its parsers and validators apply only within this plugin. */
export const queryRoutes: FastifyPluginAsync<QueryOptions> = async (app, options) => {
  measureRequests(app, options.registry);
  app.setValidatorCompiler(validatorOf);
  // TypeScript has checked the answers against their schemas, so they are not validated again at run time.
  app.setSerializerCompiler(() => (answer) => JSON.stringify(answer));
  await serveOpenApi(app, options.version);
  for (const routes of [countRoutes, readRoutes, gaugeRoutes, eventRoutes, sketchRoutes, backupRoutes])
    await app.register(routes, options);
  await app.register(consoleRoutes);
};
