import Fastify from "fastify";
import { validatorOf } from "../../http/validation.ts";
import { sketchOf } from "../../testing/sketches.ts";
import { gaugeRoutes } from "./routes.ts";

test("a scrape is answered within its own timeout, though a shard is silent", async () => {
  const app = Fastify()
    .setValidatorCompiler(validatorOf)
    .setSerializerCompiler(() => JSON.stringify)
    .register(gaugeRoutes, {
      layout: { region: "eu", peers: [], shards: 1 },
      shards: { select: () => new Promise(() => {}) },
      sketches: [sketchOf()],
      outputs: [{ name: "o", sketch: "visitors", by: [], metrics: true }],
      log: { warn() {} },
    });
  const headers = { "x-prometheus-scrape-timeout-seconds": "0.05" };
  const { statusCode, body } = await app.inject({ url: "/v1/metrics", headers });
  expect([statusCode, body.match(/^\w.*/gm)]).toEqual([200, ['sketchd_output_complete{output="o"} 0']]);
}, 5000);
