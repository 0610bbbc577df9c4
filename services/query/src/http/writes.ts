import { LIMITS } from "@sketchd/core";
import { FILE_FORMATS, type FileFormat } from "@sketchd/formats";
import type { FastifyPluginCallbackZod } from "fastify-type-provider-zod";
import { z } from "zod";
import { acceptGaps } from "../ingest/accept-gaps.ts";
import { acceptAnswer, mergeAnswer, postAnswer } from "../answers.ts";
import { merge } from "../questions/exchange.ts";
import { Inbox } from "../ingest/event-ingester.ts";
import type { QueryOptions } from "../options.ts";
import { findNamed } from "../refusals.ts";
import { Blocks } from "./blocks.ts";
import { acceptOnly, admission, unpack } from "./bodies.ts";
import { BYTES_TYPE, REFUSALS } from "./openapi.ts";
import { mergeParameters, noParameters, timeOf, whereOf } from "./parameters.ts";

const EVENT_TYPES = Object.keys(FILE_FORMATS);

const sourcesAnswer = z.object({
  sources: z.array(
    z.object({
      name: z.string(),
      reads: z
        .array(z.array(z.string()).readonly())
        .readonly()
        .describe("The paths that its sketches read, name by name."),
    }),
  ),
});
export type SourcesAnswer = z.output<typeof sourcesAnswer>;

const blocks = z
  .custom<Blocks>((body) => body instanceof Blocks, "there is none")
  .meta({ type: "string", format: "binary" });

export const eventRoutes: FastifyPluginCallbackZod<QueryOptions> = (app, options, done) => {
  const inboxes = options.sources.map((source) => new Inbox(options, source));
  acceptOnly(app, EVENT_TYPES, LIMITS.requestBytes, unpack);

  app.get("/v1/sources", {
    schema: {
      operationId: "sources",
      summary: "List the sources",
      querystring: noParameters,
      response: { 200: sourcesAnswer },
    },
    handler: () => ({ sources: inboxes.map(({ name, members }) => ({ name, reads: members })) }),
  });

  app.post("/v1/sources/:source/events", {
    schema: {
      operationId: "postEvents",
      summary: "Add events",
      description:
        "NDJSON, a JSON array, CSV or TSV, plain or with `Content-Encoding: gzip`. Answers once they are durable.",
      consumes: EVENT_TYPES,
      params: z.object({ source: z.string() }),
      querystring: noParameters,
      body: blocks,
      response: { 200: postAnswer, ...REFUSALS },
    },
    onRequest: admission(),
    handler: ({ params, body, mediaType }) => {
      const inbox = findNamed("source", inboxes, params.source);
      const read = FILE_FORMATS[mediaType as FileFormat];
      return inbox.post(read(body.chunks, inbox.members)).finally(() => body.recycle());
    },
  });
  done();
};

export const sketchRoutes: FastifyPluginCallbackZod<QueryOptions> = (app, options, done) => {
  acceptOnly(app, [BYTES_TYPE], LIMITS.requestBytes, (body) => body);

  app.post("/v1/sketches/:name/merge", {
    schema: {
      operationId: "merge",
      summary: "Union another program's sketch into one cell",
      consumes: [BYTES_TYPE],
      params: z.object({ name: z.string() }),
      querystring: mergeParameters,
      body: blocks,
      response: { 200: mergeAnswer, ...REFUSALS },
    },
    onRequest: admission(),
    handler: ({ params, query, body }) =>
      merge(options, findNamed("sketch", options.sketches, params.name), {
        format: query.format,
        where: whereOf(query),
        at: timeOf("at", query.at, Date.now()),
        bytes: body.take(),
      }),
  });

  app.delete("/v1/sketches/:name/gaps", {
    schema: {
      operationId: "acceptGaps",
      summary: "Forget a sketch's gaps, once its events have been sent again or written off",
      description: "The name `redis:keys` stands for the keys of Redis clients.",
      params: z.object({ name: z.string() }),
      querystring: noParameters,
      response: { 200: acceptAnswer, ...REFUSALS },
    },
    handler: ({ params }) => acceptGaps(options, params.name),
  });
  done();
};
