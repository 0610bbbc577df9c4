import type { FastifyInstance } from "fastify";
import { Histogram, type Registry } from "prom-client";

const BUCKETS_SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];

/** Times the API routes that are added to `app` later. The label is a route's pattern, never a request's path. */
export function measureRequests(app: FastifyInstance, registry: Registry): void {
  const durations = new Histogram({
    name: "sketchd_http_request_duration_seconds",
    help: "Time from a request's headers to the end of its answer.",
    labelNames: ["route", "status"],
    buckets: BUCKETS_SECONDS,
    registers: [registry],
  });
  // Start each series at zero, or `rate()` would miss its first requests.
  app.addHook("onRoute", ({ url: route }) => {
    if (isApi(route)) durations.zero({ route, status: 200 });
  });
  app.addHook("onResponse", ({ routeOptions: { url: route } }, reply, done) => {
    if (isApi(route)) durations.observe({ route, status: reply.statusCode }, reply.elapsedTime / 1000);
    done();
  });
}

function isApi(route: string | undefined): boolean {
  return route?.startsWith("/v1/") ?? false;
}
