// One Prometheus scrapes a standalone server. Its second job has the chart's relabelings, and a target for each pod.
import { EVERYTHING, example, named, NAMESPACE, render } from "../deploy/chart.ts";
import { describeWith, type Sketchd, startSketchd, until } from "../support/index.ts";
import { startPrometheus } from "../support/prometheus.ts";
import { promtool } from "./files.ts";

const auth = { readToken: "read", writeToken: "write" };
const HOUR = 3_600_000;
/** The values of `page.path` and `2nd`. Each group has one user more than the one before. */
const GROUPS = [
  ["/", "a"],
  [null, "a"],
  ["", "a"],
  ["a", null],
  ["a", ""],
  [null, null],
  ["", ""],
  ["null", "007"],
  ['say "hi"} 1\n# TYPE x counter', "back\\slash\\n\\"],
  ["x,_2nd:y", "z"],
  ["x", "y,_2nd:z"],
  [" 日本語 🎉 ", "\r\t\u2028"],
  ["nul\0", "\0"],
];

const config = {
  auth,
  sources: { clicks: { time: "ts" } },
  sketches: {
    users: { source: "clicks", type: "bitmap", key: "id", by: ["page.path", "2nd"], window: "1h" },
  },
  outputs: {
    pages: { sketch: "users", by: ["page.path", "2nd"], over: "2h", top: 20, metrics: true },
    largest: {
      sketch: "users",
      by: "page.path",
      where: { "2nd": ["a", null] },
      top: 3,
      min: 5,
      metrics: true,
    },
    ever: { sketch: "users", metrics: true },
    nobody: { sketch: "users", where: { "2nd": "none" }, over: "1h", metrics: true },
  },
};

describeWith(["prometheus", "promtool", "helm"], "Prometheus", () => {
  let server: Sketchd, prometheus: Awaited<ReturnType<typeof startPrometheus>>;
  const call = (path: string, token: string, init = {}) =>
    fetch(server.url + path, {
      ...init,
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    });
  const query = (selector: string) => prometheus.query(`sum without (job, instance) (${selector})`);

  beforeAll(async () => {
    const rendered = render(example("common"), example("eu"), EVERYTHING);
    server = await startSketchd("serve", { config });
    const events = GROUPS.flatMap(([path, second], group) =>
      Array.from({ length: group + 1 }, (_, id) => ({ id, page: { path }, "2nd": second, ts: Date.now() })),
    );
    events.push({ id: 100, page: { path: "/" }, "2nd": "a", ts: Date.now() - 5 * HOUR });
    await call("/v1/sources/clicks/events", auth.writeToken, {
      method: "POST",
      body: JSON.stringify(events),
    });

    const { host, port } = new URL(server.url);
    const job = { metrics_path: "/v1/metrics", authorization: { credentials: auth.readToken } };
    const { relabelings } = named(await rendered, "ServiceMonitor", "sketchd").spec.endpoints[1];
    const pods = ["query", "query", "query", "merger"].map((role, index) => ({
      targets: [index === 0 ? host : `localhost:${port}`],
      // The operator sets `service`, `pod` and `container` before the chart's relabelings apply.
      labels: {
        __meta_kubernetes_service_name: `sketchd-${role}`,
        __meta_kubernetes_pod_name: `pod-${index}`,
        service: `sketchd-${role}`,
        pod: `pod-${index}`,
        container: role,
      },
    }));
    const relabel_configs = relabelings.map(({ sourceLabels, targetLabel, replacement, ...rule }) => ({
      ...rule,
      source_labels: sourceLabels,
      target_label: targetLabel,
      // The server stands in for the Service.
      replacement: replacement?.replace(`sketchd-query.${NAMESPACE}.svc:7480`, host),
    }));
    prometheus = await startPrometheus([
      { ...job, job_name: "plain", static_configs: [{ targets: [host] }] },
      { ...job, job_name: "chart", static_configs: pods, relabel_configs },
    ]);
    await until(async () => (await prometheus.query("sum(up) >= 2")).length > 0, "both scrapes", 60_000);
  });
  afterAll(() => Promise.all([prometheus?.stop(), server?.kill()]));

  test("has a series for each group, with its text, and tells null from the empty string", async () => {
    const series = await query('sketchd_distinct{job="plain", output="pages"}');
    const groups = series
      .sort(([, a], [, b]) => a - b)
      .map(([labels, count]) => {
        const valueOf = (name) => (labels.missing?.split(",").includes(name) ? null : (labels[name] ?? ""));
        return [["page_path", "_2nd"].map(valueOf), count];
      });
    expect(groups).toEqual(GROUPS.map((group, index) => [group, index + 1]));
  });

  test("has the rows that where, min and top leave, and a zero for no keys", async () => {
    const series = await query('sketchd_distinct{job="plain", output!="pages"}');
    expect(new Set(series)).toEqual(
      new Set([
        [{ output: "largest", missing: "page_path" }, 6],
        [{ output: "ever" }, GROUPS.length + 1],
        [{ output: "nobody" }, 0],
      ]),
    );
  });

  test("sees that every output is complete and fresh", async () => {
    const fresh = 'abs(time() - sketchd_output_as_of_timestamp_seconds{job="plain"}) < 60';
    const series = await query(`sketchd_output_complete == 1 and ${fresh}`);
    expect(series.map(([{ output }]) => output).sort()).toEqual(Object.keys(config.outputs).sort());
  });

  test("scrapes the chart's query pods as one target", async () => {
    const targets = (await prometheus.targets()).filter(({ scrapePool }) => scrapePool === "chart");
    expect(targets).toMatchObject([{ scrapeUrl: `${server.url}/v1/metrics`, health: "up" }]);
    expect(await prometheus.query('sketchd_distinct{job="chart", output="ever"}')).toHaveLength(1);
  });

  test("needs the read token, and its linter finds no problem", async () => {
    expect((await call("/v1/metrics", "wrong")).status).toBe(401);
    const text = await (await call("/v1/metrics", auth.readToken)).text();
    expect(promtool(["check", "metrics"], text)).toEqual({ status: 0, output: "" });
  });
});
