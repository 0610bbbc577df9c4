import type { Sketch } from "@sketchd/core";
import type { FastifyPluginCallbackZod } from "fastify-type-provider-zod";
import { z } from "zod";
import { compareAnswer, containsAnswer, sketchesAnswer, statusAnswer } from "../answers.ts";
import { findNamed } from "../errors.ts";
import type { QueryOptions } from "../options.ts";
import { compare } from "../questions/compare.ts";
import { contains } from "../questions/contains.ts";
import { exportUnion } from "../questions/export.ts";
import { describeSketches } from "../status/sketches.ts";
import { status } from "../status/status.ts";
import { acceptOnly, parseJsonBody } from "./bodies.ts";
import { FRESHNESS_HEADERS, setFreshnessHeaders } from "./freshness-headers.ts";
import { BYTES_TYPE, QUESTION_ERROR_RESPONSES } from "./openapi.ts";
import * as requests from "./parameters.ts";

/** Allows the most keys that a request may have, at 80 bytes each. */
const LOOKUP_BYTES_MAX = 8 * 2 ** 20;

const params = z.object({ name: z.string() });

const exported = {
  description: `The union. ${FRESHNESS_HEADERS}`,
  content: { [BYTES_TYPE]: { schema: z.instanceof(Uint8Array).meta({ type: "string", format: "binary" }) } },
};

export const readRoutes: FastifyPluginCallbackZod<QueryOptions> = (app, options, done) => {
  const sketchOf = ({ name }: { name: string }): Sketch => findNamed("sketch", options.sketches, name);
  acceptOnly(app, ["application/json"], LOOKUP_BYTES_MAX, parseJsonBody);

  app.get("/v1/sketches/:name/contains", {
    schema: {
      operationId: "contains",
      summary: "Ask whether keys were seen",
      params,
      querystring: requests.containsParameters,
      response: { 200: containsAnswer, ...QUESTION_ERROR_RESPONSES },
    },
    handler: ({ params, query }) => {
      const sketch = sketchOf(params);
      return contains(options, sketch, requests.lookupOfParameters(sketch, query));
    },
  });

  app.post("/v1/sketches/:name/contains", {
    config: { access: "read" },
    schema: {
      operationId: "containsMany",
      summary: "Ask whether many keys were seen",
      params,
      querystring: requests.noParameters,
      body: requests.containsBody,
      response: { 200: containsAnswer, ...QUESTION_ERROR_RESPONSES },
    },
    handler: ({ params, body }) => contains(options, sketchOf(params), requests.lookupOfBody(body)),
  });

  app.post("/v1/compare", {
    config: { access: "read" },
    schema: {
      operationId: "compare",
      summary: "Count the union, intersection or difference of sets",
      querystring: requests.noParameters,
      body: requests.compareBody,
      response: { 200: compareAnswer, ...QUESTION_ERROR_RESPONSES },
    },
    handler: ({ body }) => compare(options, requests.comparisonOf(options.sketches, body)),
  });

  app.get("/v1/sketches/:name/export", {
    schema: {
      operationId: "export",
      summary: "Export the union of the matching cells",
      params,
      querystring: requests.exportParameters,
      response: { 200: exported, ...QUESTION_ERROR_RESPONSES },
    },
    handler: async ({ params, query }, reply) => {
      const question = { ...requests.questionOf(query), format: query.format };
      const { bytes, ...freshness } = await exportUnion(options, sketchOf(params), question);
      setFreshnessHeaders(reply, freshness);
      return reply.type(BYTES_TYPE).send(bytes);
    },
  });

  app.get("/v1/sketches", {
    schema: {
      operationId: "sketches",
      summary: "List the sketches",
      querystring: requests.noParameters,
      response: { 200: sketchesAnswer },
    },
    handler: () => describeSketches(options.sketches),
  });

  app.get("/v1/status", {
    schema: {
      operationId: "status",
      summary: "Report on sources, sketches and shards, also while some are down",
      querystring: requests.noParameters,
      response: { 200: statusAnswer },
    },
    handler: () => status(options),
  });
  done();
};
