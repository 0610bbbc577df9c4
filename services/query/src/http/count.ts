// Count answers with one JSON document, or streams its rows in the format that the request accepts.
import { LIMITS, type Sketch, SketchdError } from "@sketchd/core";
import { sendStream } from "@sketchd/runtime";
import type { FastifyReply } from "fastify";
import type { FastifyPluginCallbackZod } from "fastify-type-provider-zod";
import Negotiator from "negotiator";
import { z } from "zod";
import { countAnswer } from "../answers.ts";
import { badRequest, findNamed } from "../errors.ts";
import type { QueryOptions } from "../options.ts";
import { count, type CountQuestion } from "../questions/count.ts";
import { countRows, type RowPage } from "../questions/count-rows.ts";
import { type RowFormat, rowText } from "../questions/row-text.ts";
import { FRESHNESS_HEADERS, setFreshnessHeaders } from "./freshness-headers.ts";
import { QUESTION_ERROR_RESPONSES } from "./openapi.ts";
import { countParameters, countQuestionOf } from "./parameters.ts";

/** JSON is first, so that it wins a tie. A parameter in `Accept` matches only if the type here has it too. */
const TYPES = {
  json: "application/json; charset=utf-8",
  csv: "text/csv; charset=utf-8; header=present",
  ndjson: "application/x-ndjson; charset=utf-8",
} as const;

// Only JSON has a schema, or a generated client would have to tell every count from a string.
const counted = {
  description: `With \`Accept: text/csv\` or \`application/x-ndjson\`, only the rows, however many. If such a stream fails, the connection is broken. ${FRESHNESS_HEADERS}`,
  content: { "application/json": { schema: countAnswer } },
};

/** Undefined stands for JSON, which a request also gets if it accepts none of the formats. */
export function rowFormatOf(accept = ""): RowFormat | undefined {
  // Most requests name neither, and need not wait for the header to be parsed.
  if (!/csv|ndjson/i.test(accept)) return undefined;
  const type = new Negotiator({ headers: { accept } }).mediaType(Object.values(TYPES));
  return (["csv", "ndjson"] as const).find((format) => TYPES[format] === type);
}

export const countRoutes: FastifyPluginCallbackZod<QueryOptions> = (app, options, done) => {
  let streams = 0;

  async function sendRows(
    reply: FastifyReply,
    sketch: Sketch,
    question: CountQuestion,
    format: RowFormat,
  ): Promise<void> {
    if (streams >= LIMITS.streamsAtOnce)
      throw new SketchdError(
        "unavailable",
        `this process is already streaming the rows of ${streams} other counts`,
      );
    let first: RowPage | undefined;
    async function* pages(signal: AbortSignal): AsyncGenerator<RowPage> {
      for await (const page of countRows(options, sketch, question, signal)) {
        first ??= page;
        yield page;
      }
    }
    streams++;
    await sendStream(reply, options.log, {
      name: "a stream of rows",
      chunksOf: (signal) => rowText(format, question, pages(signal)),
      onBegin: () => setFreshnessHeaders(reply.type(TYPES[format]), first!),
    }).finally(() => streams--);
  }

  app.get("/v1/sketches/:name/count", {
    schema: {
      operationId: "count",
      summary: "Count distinct keys",
      params: z.object({ name: z.string() }),
      querystring: countParameters,
      response: { 200: counted, ...QUESTION_ERROR_RESPONSES },
    },
    handler: ({ params, query, headers }, reply) => {
      const [sketch, question] = [findNamed("sketch", options.sketches, params.name), countQuestionOf(query)];
      if (question.min !== undefined && question.by.length === 0 && !question.series)
        throw badRequest("min filters rows, so it needs by or step");
      const format = rowFormatOf(headers.accept);
      reply.header("vary", "accept");
      return format ? sendRows(reply, sketch, question, format) : count(options, sketch, question);
    },
  });
  done();
};
