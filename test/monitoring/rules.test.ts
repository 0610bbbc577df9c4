import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse, stringify } from "yaml";
import { describeWith, tempDir } from "../support/index.ts";
import { ALERTS, DASHBOARD, DASHBOARD_QUERIES, metricsIn, pathOf, promtool, read } from "./files.ts";

describeWith(["promtool"], "promtool", () => {
  test("passes the alerts", () => {
    expect(promtool(["check", "rules", "--lint-fatal", pathOf("deploy/monitoring/alerts.yaml")])).toEqual({
      status: 0,
      output: expect.stringContaining(`${ALERTS.length} rules found`),
    });
  });

  test("passes their unit tests", () => {
    expect(promtool(["test", "rules", pathOf("deploy/monitoring/alerts.test.yaml")])).toEqual({
      status: 0,
      output: expect.stringContaining("SUCCESS"),
    });
  });

  test("parses the dashboard's queries", () => {
    const file = join(tempDir(), "queries.yaml");
    const rules = DASHBOARD_QUERIES.map((expr, index) => ({ record: `query_${index}`, expr }));
    writeFileSync(file, stringify({ groups: [{ name: "dashboard", rules }] }));
    expect(rules.length).toBeGreaterThan(20);
    expect(promtool(["check", "rules", file])).toEqual({
      status: 0,
      output: expect.stringContaining(`${rules.length} rules found`),
    });
  });
});

test.each(ALERTS)("$alert links to a section of its own", ({ alert, annotations }) => {
  expect(annotations.runbook_url).toBe(`docs/guides/monitoring.md#${alert.toLowerCase()}`);
  expect(read("docs/guides/monitoring.md").split("\n")).toContain(`### ${alert}`);
});

test("every alert has a unit test in which it fires", () => {
  const fired = parse(read("deploy/monitoring/alerts.test.yaml"))
    .tests.flatMap((each) => each.alert_rule_test ?? [])
    .filter((check) => check.exp_alerts.length > 0);
  expect(new Set(fired.map(({ alertname }) => alertname))).toEqual(new Set(ALERTS.map(({ alert }) => alert)));
});

test("every panel asks the Prometheus that the dashboard's variable names", () => {
  expect(DASHBOARD.templating.list[0]).toMatchObject({ name: "datasource", type: "datasource" });
  const panels = DASHBOARD.panels.filter(({ type }) => type !== "row");
  expect(new Set(panels.map(({ datasource }) => datasource.uid))).toEqual(new Set(["${datasource}"]));
});

test("the names in a query are found, whatever they start with", () => {
  const query = 'sum by (a) (rate(one_total{b="c"}[5m] offset 1h)) > 0.5 and on (d) two unless (three)';
  expect(metricsIn(query)).toEqual(["one_total", "two", "three"]);
});
