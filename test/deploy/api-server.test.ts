import { describeWith } from "../support/index.ts";
import { startApiServer } from "./api-server.ts";
import { EVERYTHING, example, named, NAMESPACE, podsOf, render } from "./chart.ts";

/** The API server doesn't know these operators' kinds, so chart.test.ts checks them instead. */
const OPERATORS = ["keda.sh/v1alpha1", "monitoring.coreos.com/v1"];

describeWith(["helm", "kube-apiserver"], "a kube-apiserver with the restricted pod policy", () => {
  let server, defaults;
  beforeAll(async () => {
    [server, defaults] = await Promise.all([startApiServer(NAMESPACE), render()]);
  });
  afterAll(() => server?.stop());

  test.each([
    ["the defaults", [], 4],
    ["everything switched on", [example("common"), example("eu"), EVERYTHING], 6],
    ["the region eu", [example("common"), example("eu")], 6],
    ["the region us", [example("common"), example("us")], 6],
    [
      "everything switched off",
      [
        {
          spreadOver: [],
          podIds: { runAsUser: null, runAsGroup: null, fsGroup: null },
          networkPolicy: { clients: [], monitoring: [] },
          helmTest: { enabled: false },
        },
      ],
      3,
    ],
  ])("admits the chart with %s, and its pods", async (_name, values, podCount) => {
    const objects = (await render(...values)).filter(({ apiVersion }) => !OPERATORS.includes(apiVersion));
    const pods = podsOf(objects);
    expect(pods).toHaveLength(podCount);
    expect(await server.objections([...objects, ...pods])).toEqual([]);
  });

  test.each([
    ["a misspelt field", (pod) => (pod.enableServiceLink = false), /unknown field.*enableServiceLink/],
    ["a pod that may be root", (pod) => delete pod.securityContext.runAsNonRoot, /restricted.*runAsNonRoot/],
    ["a mount with no volume", (pod) => pod.volumes.shift(), /volumeMounts.*Not found/],
  ])("refuses %s", async (_name, breakPod, objection) => {
    const merger = structuredClone(named(defaults, "StatefulSet", "sketchd-merger"));
    breakPod(merger.spec.template.spec);
    expect((await server.objections(podsOf([merger]))).join()).toMatch(objection);
  });

  test("warns of a workload whose pods it would refuse", async () => {
    const worker = structuredClone(named(defaults, "Deployment", "sketchd-worker"));
    delete worker.spec.template.spec.containers[0].securityContext;
    expect((await server.objections([worker])).join()).toMatch(/would violate PodSecurity/);
  });
});
