import swagger from "@fastify/swagger";
import type { FastifyInstance, FastifySchema } from "fastify";
import { jsonSchemaTransform } from "fastify-type-provider-zod";
import { z } from "zod";
import { WHERE } from "./parameters.ts";

const JSON_TYPE = "application/json";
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

/** Describes a query string as a generator should write it, which is not quite as it is parsed. */
function describable(schema: FastifySchema): FastifySchema {
  const query = schema?.querystring;
  if (!(query instanceof z.ZodObject && WHERE in query.shape)) return schema;
  // A generator would send the name `where.FIELD` as it stands. It gets `where`, which does the same.
  const { [WHERE]: _, ...shape } = query.shape as Record<string, z.ZodType>;
  if (shape.partial) shape.partial = z.boolean().optional().describe(shape.partial.description!);
  return { ...schema, querystring: z.object(shape) };
}

const transform: typeof jsonSchemaTransform = (route) => {
  const { schema, url } = jsonSchemaTransform({ ...route, schema: describable(route.schema) });
  if (!schema?.consumes?.includes(JSON_TYPE)) return { schema, url };
  // Events are read as bytes in every format, but a generated client serializes JSON itself.
  const events = { type: "array", items: { type: "object", additionalProperties: true } };
  const content = schema.consumes.map(
    (type) => [type, { schema: type === JSON_TYPE ? events : schema.body }] as const,
  );
  return { schema: { ...schema, body: { content: Object.fromEntries(content) } }, url };
};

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
    transform,
  });
  app.get("/openapi.json", { schema: { hide: true } }, () => app.swagger());
}
