import { existsSync, readFileSync } from "node:fs";
import { parseConfig } from "@sketchd/runtime";
import { parse } from "yaml";
import { describeWith, tempDir } from "../support/index.ts";
import { DEPLOY, run } from "./chart.ts";

async function makeTokens(folder: string) {
  await run("sh", [`${DEPLOY}/compose/tokens.sh`, folder]);
  const { stdout } = await run("sh", ["-c", ". ./env && env"], { cwd: folder });
  return Object.fromEntries(Array.from(stdout.matchAll(/^(\w+_TOKEN)=(.*)$/gm), (match) => match.slice(1)));
}

describeWith(["docker-compose"], "the Compose file", () => {
  let services;
  beforeAll(async () => {
    const { stdout, stderr } = await run("docker-compose", ["--file", `${DEPLOY}/compose.yaml`, "config"]);
    expect(stderr).toBe("");
    ({ services } = parse(stdout));
  });
  const mounted = (service, path) => service.volumes.find(({ target }) => target === path).source;

  test("publishes ports on loopback only, and not Kafka's", () => {
    const published = Object.entries(services).flatMap(([name, { ports = [] }]) =>
      ports.map((port) => `${name} ${port.host_ip}`),
    );
    expect(new Set(published)).toEqual(
      new Set(["grafana 127.0.0.1", "prometheus 127.0.0.1", "query 127.0.0.1"]),
    );
  });

  test("mounts only files that exist", () => {
    const mounts = Object.values(services).flatMap(({ volumes = [] }) => volumes);
    const files = mounts.filter(({ type }) => type === "bind").map(({ source }) => source);
    expect(files).toContain(`${DEPLOY}/monitoring/dashboard.json`);
    expect(files.filter((file) => !existsSync(file))).toEqual([]);
  });

  test("makes tokens that differ from one installation to the next, and keeps them", async () => {
    const folder = tempDir();
    const tokens = await makeTokens(folder);
    expect(readFileSync(`${folder}/read`, "utf8")).toBe(tokens.READ_TOKEN);
    expect(await makeTokens(folder)).toEqual(tokens);
    expect((await makeTokens(tempDir())).READ_TOKEN).not.toBe(tokens.READ_TOKEN);
  });

  test("runs every role on a configuration that loads, and has Prometheus scrape it", async () => {
    const tokens = await makeTokens(tempDir());
    const configOf = (service) => {
      const file = mounted(service, service.environment.SKETCHD_CONFIG);
      return parseConfig(readFileSync(file, "utf8"), file, { ...service.environment, ...tokens });
    };
    const prometheus = readFileSync(mounted(services.prometheus, "/etc/prometheus/prometheus.yml"), "utf8");
    for (const role of ["worker", "merger", "query", "replicator", "dedupe"]) {
      expect(services[role].command[0]).toBe(role);
      expect(configOf(services[role]).layout).toMatchObject({ region: "eu", peers: ["us"] });
      expect(prometheus).toContain(`"${role}:7480"`);
    }
    expect(configOf(services.us).layout).toMatchObject({ region: "us", peers: ["eu"] });
  });
});
