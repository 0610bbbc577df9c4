import { fileURLToPath } from "node:url";
import { configFile, describeWith } from "../support/index.ts";
import { startApiServer } from "./api-server.ts";
import { CHART, EVERYTHING, example, named, NAMESPACE, podsOf, render } from "./chart.ts";
import { fieldOf } from "./node.ts";

const RELEASED = fileURLToPath(new URL("released", import.meta.url));
/** The API server doesn't know these operators' kinds, so chart.test.ts checks them instead. */
const OPERATORS = ["keda.sh/v1alpha1", "monitoring.coreos.com/v1"];

describeWith(["helm", "kube-apiserver"], "a kube-apiserver with the restricted pod policy", () => {
  let server, defaults;
  beforeAll(async () => {
    [server, defaults] = await Promise.all([startApiServer(NAMESPACE), render()]);
    const labels = { "topology.kubernetes.io/zone": "eu-west-1b" };
    await server.create("/api/v1/nodes", { metadata: { name: "node-1", labels } });
  });
  afterAll(() => server?.stop());

  test.each([
    ["the defaults", [], 4],
    ["everything switched on", [example("common"), example("eu"), EVERYTHING], 7],
    ["the region eu", [example("common"), example("eu")], 6],
    ["the region us", [example("common"), example("us")], 6],
    [
      "everything switched off",
      [
        {
          spreadOver: [],
          merger: { dnsCacheSeconds: 0 },
          query: { preStopSeconds: 0 },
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

  test("gives a pod its node's zone as its rack, once the pod is scheduled", async () => {
    const [pod] = podsOf([named(await render({ rackFrom: "zone" }), "StatefulSet", "sketchd-merger")]);
    const { fieldPath } = pod.spec.containers[0].env.find(({ name }) => name === "POD_RACK").valueFrom
      .fieldRef;
    const { name } = pod.metadata;
    const pods = `/api/v1/namespaces/${NAMESPACE}/pods`;
    await server.create(pods, pod);
    await server.create(`${pods}/${name}/binding`, {
      metadata: { name },
      target: { kind: "Node", name: "node-1" },
    });
    expect(fieldOf(await server.get(`${pods}/${name}`), fieldPath)).toBe("eu-west-1b");
  });

  test("lets Helm upgrade release 0.1.0 with its values, switch the new options on, and roll back", async () => {
    const values = ["--values", `${RELEASED}/values.yaml`];
    const merger = () => server.get(`/apis/apps/v1/namespaces/${NAMESPACE}/statefulsets/old-sketchd-merger`);
    await server.helm("install", "old", `${RELEASED}/sketchd-0.1.0.tgz`, ...values);
    const before = await merger();

    // With this flag, the templates get none of the defaults that were added since.
    await server.helm("upgrade", "old", CHART, "--reuse-values");
    const reused = await merger();
    expect(reused.spec.template).not.toEqual(before.spec.template);
    await server.helm("upgrade", "old", CHART, ...values);
    expect((await merger()).spec).toEqual(reused.spec);

    const { commonLabels, rackFrom, serviceAccount, ingress, backup, query } = EVERYTHING;
    const options = configFile({ commonLabels, rackFrom, serviceAccount, ingress, backup, query });
    await server.helm("upgrade", "old", CHART, ...values, "--values", options);
    expect((await merger()).metadata).toMatchObject({ uid: before.metadata.uid, labels: commonLabels });

    await server.helm("rollback", "old", "1");
    expect((await merger()).spec).toEqual(before.spec);
    // The server does refuse a change to an immutable field.
    await expect(
      server.helm("upgrade", "old", CHART, ...values, "--set=merger.storage.size=1Gi"),
    ).rejects.toThrow(/updates to statefulset spec.*are forbidden/);
  });
});
