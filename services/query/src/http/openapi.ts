import swagger from "@fastify/swagger";
import type { FastifyInstance } from "fastify";
import { jsonSchemaTransform } from "fastify-type-provider-zod";
import { z } from "zod";

export const BYTES_TYPE = "application/octet-stream";

const problem = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  code: z.string().describe("Stable, for programs."),
  detail: z.string().describe("The cause and the fix, for people."),
});

function refusal(description: string): object {
  return { description, content: { "application/problem+json": { schema: problem } } };
}

export const REFUSALS = {
  "4xx": refusal("The request must change."),
  503: refusal("It can't be answered whole just now. Try again after `Retry-After` seconds."),
};

export const QUESTION_REFUSALS = {
  409: refusal("The range touches a gap, or nothing of it is retained. `partial` gives what there is."),
  ...REFUSALS,
};

/** Serves the description of the routes that are added to `app` after this. */
export async function serveOpenApi(app: FastifyInstance, version: string): Promise<void> {
  const description = "Distinct counts and seen-before lookups over event streams.";
  await app.register(swagger, {
    openapi: {
      openapi: "3.1.0",
      info: { title: "sketchd", description, version },
      components: { securitySchemes: { token: { type: "http", scheme: "bearer" } } },
      // None is needed where `auth` is not configured.
      security: [{ token: [] }, {}],
    },
    transform: jsonSchemaTransform,
  });
  app.get("/openapi.json", { schema: { hide: true } }, () => app.swagger());
}
