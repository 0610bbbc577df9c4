import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { freePort, tempDir } from "./scratch.ts";
import { spawnServer } from "./server-process.ts";

/** A Prometheus on loopback that scrapes these jobs every second. */
export async function startPrometheus(jobs: object[]) {
  const [port, directory] = [await freePort(), tempDir()];
  const config = join(directory, "prometheus.yaml");
  writeFileSync(config, stringify({ global: { scrape_interval: "1s" }, scrape_configs: jobs }));
  const server = spawnServer(
    [
      "prometheus",
      `--config.file=${config}`,
      `--storage.tsdb.path=${join(directory, "data")}`,
      `--web.listen-address=127.0.0.1:${port}`,
    ],
    join(directory, "prometheus.log"),
    "Server is ready to receive web requests",
  );
  await server.ready;
  const get = async (path: string) =>
    (await (await fetch(`http://127.0.0.1:${port}/api/v1/${path}`)).json()).data;

  return {
    /** Each series' labels and value. */
    query: async (expression: string): Promise<[Record<string, string>, number][]> =>
      (await get(`query?query=${encodeURIComponent(expression)}`)).result.map(({ metric, value }) => [
        metric,
        Number(value[1]),
      ]),
    targets: async () => (await get("targets")).activeTargets,
    stop: () => server.kill(),
  };
}
