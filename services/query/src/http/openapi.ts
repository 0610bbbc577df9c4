import swagger from "@fastify/swagger";
import type { FastifyInstance, FastifySchema } from "fastify";
import { jsonSchemaTransform } from "fastify-type-provider-zod";
import { z } from "zod";
import { WHERE } from "./parameters.ts";

export const BYTES_TYPE = "application/octet-stream";

const problem = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  code: z.string().describe("Stable, for programs."),
  detail: z.string().describe("The cause and the fix, for people."),
});

function errorResponse(description: string): object {
  return { description, content: { "application/problem+json": { schema: problem } } };
}

export const ERROR_RESPONSES = {
  "4xx": errorResponse("The request must change."),
  503: errorResponse("It can't be answered whole just now. Try again after `Retry-After` seconds."),
};

export const QUESTION_ERROR_RESPONSES = {
  409: errorResponse("The range touches a gap, or nothing of it is retained. `partial` gives what there is."),
  ...ERROR_RESPONSES,
};

/** A generator would send a parameter named `where.FIELD` as it stands. It gets `where`, which does the same. */
function describable(schema: FastifySchema): FastifySchema {
  const query = schema?.querystring;
  if (!(query instanceof z.ZodObject && WHERE in query.shape)) return schema;
  return { ...schema, querystring: query.omit({ [WHERE]: true }) };
}

/** Serves the OpenAPI document for the routes that are added to `app` later. */
export async function serveOpenApi(app: FastifyInstance, version: string): Promise<void> {
  const description = "Distinct counts and seen-before lookups over event streams.";
  await app.register(swagger, {
    openapi: {
      openapi: "3.1.0",
      info: { title: "sketchd", description, version },
      components: { securitySchemes: { token: { type: "http", scheme: "bearer" } } },
      // The empty entry says that no token is needed when `auth` is not configured.
      security: [{ token: [] }, {}],
    },
    transform: (route) => jsonSchemaTransform({ ...route, schema: describable(route.schema) }),
  });
  app.get("/openapi.json", { schema: { hide: true } }, () => app.swagger());
}
