import { setMaxListeners } from "node:events";
import type { FastifyPluginCallbackZod } from "fastify-type-provider-zod";
import { z } from "zod";
import { findNamed } from "../../errors.ts";
import { noParameters } from "../../http/parameters.ts";
import type { QueryOptions } from "../../options.ts";
import { EXPOSITION_TYPE } from "./exposition.ts";
import { Gauges } from "./gauges.ts";
import { readOutput } from "./reading.ts";

const TIMEOUT_HEADER = "x-prometheus-scrape-timeout-seconds";
/** Prometheus's default, for a scraper that doesn't give its own. */
const TIMEOUT_SECONDS_DEFAULT = 10;
const TIMEOUT_SECONDS_MAX = 3600;
/** The rest of a scrape's timeout is left for sending the answer. */
const COUNTING_SHARE = 0.8;

const scraped = {
  description:
    "The gauges `sketchd_distinct`, `sketchd_output_complete` and `sketchd_output_as_of_timestamp_seconds`, in Prometheus's text format. An output that can't be answered whole has no rows.",
  content: { "text/plain": { schema: z.string() } },
};

export const gaugeRoutes: FastifyPluginCallbackZod<QueryOptions> = (app, options, done) => {
  const { outputs, sketches, log } = options;
  const gauges = new Gauges(
    outputs,
    (output) => readOutput(options, findNamed("sketch", sketches, output.sketch), output),
    log,
  );
  app.get("/v1/metrics", {
    schema: {
      operationId: "metrics",
      summary: "Give the rows of the outputs that have `metrics` as Prometheus gauges",
      querystring: noParameters,
      response: { 200: scraped },
    },
    handler: async ({ headers }, reply) => {
      const text = await gauges.scrape(deadlineOf(Number(headers[TIMEOUT_HEADER])));
      return reply.type(EXPOSITION_TYPE).send(text);
    },
  });
  done();
};

function deadlineOf(timeoutSeconds: number): AbortSignal {
  const seconds =
    timeoutSeconds > 0 ? Math.min(timeoutSeconds, TIMEOUT_SECONDS_MAX) : TIMEOUT_SECONDS_DEFAULT;
  const deadline = AbortSignal.timeout(Math.ceil(seconds * 1000 * COUNTING_SHARE));
  // Each output listens.
  setMaxListeners(0, deadline);
  return deadline;
}
