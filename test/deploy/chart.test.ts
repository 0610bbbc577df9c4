import { readFileSync } from "node:fs";
import { parseConfig } from "@sketchd/runtime";
import { parse, stringify } from "yaml";
import { describeWith } from "../support/index.ts";
import { EVERYTHING, example, named, podsOf, render, selects } from "./chart.ts";
import { certificate, containersOf } from "./node.ts";

const EU = [example("common"), example("eu")];

const configText = (objects, role: string) =>
  named(objects, "ConfigMap", `sketchd-${role}`).data["sketchd.yaml"];
const podOf = (objects, name: string) => podsOf(objects).find(({ spec }) => spec.containers[0].name === name);

describeWith(["helm", "openssl"], "the chart", () => {
  let defaults, everything;
  beforeAll(async () => {
    [defaults, everything] = await Promise.all([render(), render(...EU, EVERYTHING)]);
  });

  test("renders its defaults as last reviewed", () => {
    const texts = defaults.map((object) => stringify(object));
    expect(texts.sort().join("---\n")).toMatchSnapshot();
  });

  test("has the version of sketchd", () => {
    const { version } = JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8"));
    for (const { spec } of podsOf(defaults)) expect(spec.containers[0].image).toBe(`sketchd:${version}`);
  });

  test("passes each referenced secret into sketchd's configuration", async () => {
    const [own, client, eu, us] = Array.from({ length: 4 }, certificate);
    const tokens = { readToken: "1".repeat(32), writeToken: "w".repeat(32), clusterToken: "c".repeat(32) };
    const { merger } = await containersOf(everything, {
      "sketchd-tokens": tokens,
      "sketchd-tls": own,
      client,
      "kafka-eu": { ...eu, password: "1234" },
      "kafka-us": { ...us, username: "guest", password: "a: #b" },
    });
    const file = merger.args.find((arg) => arg.startsWith("--config=")).slice("--config=".length);
    const config = parseConfig(readFileSync(file, "utf8"), file, merger.env);
    expect(config.kafka).toMatchObject({
      ssl: { ca: eu["ca.crt"], cert: client["tls.crt"], key: client["tls.key"] },
      sasl: { username: "sketchd-eu", password: "1234" },
    });
    expect(config.peers.get("us")).toMatchObject({
      ssl: { ca: us["ca.crt"] },
      sasl: { username: "guest", password: "a: #b" },
    });
    expect(readFileSync(config.peers.get("ap").sasl.tokenFile, "utf8")).toBe("token-for-kafka");
    expect(config.kafka.rack).toBe("node-1");
    expect(config.sources.find(({ name }) => name === "orders").topic).toBe("orders");
    expect(config.sketches.map(({ name }) => name)).toEqual(["seen", "visitors", "helm-test"]);
    expect(config.outputs).toMatchObject([{ topic: "daily-users" }, { min: 1_000_000, metrics: true }]);
  });

  test("replaces the pods when the configuration changes, and not when their number does", async () => {
    const template = (objects) => named(objects, "StatefulSet", "sketchd-merger").spec.template;
    expect(template(await render({ config: { region: "eu" } }))).not.toEqual(template(defaults));
    expect(template(await render({ merger: { replicas: 5 } }))).toEqual(template(defaults));
  });

  test("mounts only the tokens that each pod needs, so that the kubelet updates them", () => {
    const tokens = podsOf(everything).map(({ spec: { containers, volumes } }) => {
      expect(JSON.stringify(containers)).not.toMatch(/sketchd-tokens|subPath/);
      const sources = volumes.flatMap(({ projected }) => projected?.sources ?? []);
      const items = sources.flatMap(({ secret }) => (secret?.name === "sketchd-tokens" ? secret.items : []));
      return [containers[0].name, items.map(({ key }) => key)];
    });
    expect(Object.fromEntries(tokens)).toEqual({
      worker: ["readToken"],
      replicator: ["readToken"],
      dedupe: ["readToken"],
      merger: ["readToken", "clusterToken"],
      query: ["readToken", "writeToken", "clusterToken"],
      backup: ["writeToken"],
      test: ["readToken", "writeToken"],
    });
  });

  test("keeps a standby where there is a merger for it, unless the configuration says otherwise", async () => {
    const others = await Promise.all([render({ merger: { replicas: 1 } }), render(kafka({ standbys: 0 }))]);
    const standbys = (objects) => parse(configText(objects, "merger")).kafka.standbys;
    expect([defaults, ...others].map(standbys)).toEqual([1, 0, 0]);
  });

  test("puts common labels on every object and pod, and in no selector or claim template", () => {
    for (const { metadata } of [...everything, ...podsOf(everything)])
      expect(metadata.labels).toMatchObject(EVERYTHING.commonLabels);
    const fixed = everything.map(({ spec }) => [
      spec?.selector,
      spec?.podSelector,
      spec?.volumeClaimTemplates,
    ]);
    expect(JSON.stringify(fixed)).not.toContain("cost-center");
  });

  test("adds a role's own settings to the shared ones, and to no other role", () => {
    const summary = ({ metadata, spec }) => ({
      owner: metadata.annotations.owner,
      tier: metadata.labels.tier,
      zones: spec.containers[0].env.filter(({ name }) => name === "TZ").map(({ value }) => value),
      lastMounts: spec.containers[0].volumeMounts.slice(-2).map(({ name }) => name),
      initContainers: spec.initContainers.map(({ name }) => name),
    });
    expect(summary(podOf(everything, "merger"))).toEqual({
      owner: "storage",
      tier: "state",
      zones: ["CET"],
      lastMounts: ["schemas", "dumps"],
      initContainers: ["fetch", "wait-for-dns"],
    });
    expect(summary(podOf(everything, "worker"))).toEqual({
      owner: "data",
      zones: ["UTC"],
      lastMounts: ["secrets", "schemas"],
      initContainers: ["fetch"],
    });
    const { metadata, spec } = named(everything, "StatefulSet", "sketchd-merger");
    expect(metadata.annotations).toEqual(EVERYTHING.merger.annotations);
    expect(spec.template.spec.topologySpreadConstraints).toEqual([
      { ...EVERYTHING.merger.topologySpreadConstraints[0], labelSelector: spec.selector },
    ]);
  });

  test("pins sketchd's image by its digest", () => {
    for (const { spec } of podsOf(everything))
      expect(spec.containers[0].image).toBe(`sketchd:1.2@${EVERYTHING.image.digest}`);
  });

  test("leaves the number of query pods to their autoscaler, and lets them outlive their preStop hook", () => {
    const { kind, name } = named(everything, "HorizontalPodAutoscaler", "sketchd-query").spec.scaleTargetRef;
    const { spec } = named(everything, kind, name);
    expect(spec).not.toHaveProperty("replicas");
    expect(spec.template.spec).toMatchObject({
      terminationGracePeriodSeconds: 75,
      containers: [{ lifecycle: { preStop: { sleep: { seconds: 45 } } } }],
    });
  });

  test("leads the Ingress to the query Service's HTTP port", () => {
    const { rules } = named(everything, "Ingress", "sketchd-query").spec;
    const paths = rules.flatMap(({ http }) => http.paths);
    expect(paths.map(({ path }) => path)).toEqual(["/", "/v1"]);
    for (const { service } of paths.map(({ backend }) => backend))
      expect(named(everything, "Service", service.name).spec.ports[0]).toMatchObject({
        ...service.port,
        port: 7480,
      });
  });

  test("takes Kafka's files from an extra volume", async () => {
    const files = {
      ssl: { ca: "/vault/ca.pem" },
      sasl: { mechanism: "oauthbearer", tokenFile: "/vault/token" },
    };
    const objects = await render(kafka(files), vault);
    expect(parse(configText(objects, "worker")).kafka).toMatchObject(files);
  });

  test("lets only query pods and monitoring reach mergers, and nobody for an empty list", async () => {
    const callers = (objects, role) =>
      named(objects, "NetworkPolicy", `sketchd-${role}`).spec.ingress?.flatMap(({ from }) =>
        from.flatMap(({ podSelector, namespaceSelector }) =>
          namespaceSelector
            ? Object.values(namespaceSelector.matchLabels)
            : podsOf(objects)
                .filter((pod) => selects(podSelector.matchLabels ?? {}, pod))
                .map(({ spec }) => spec.containers[0].name),
        ),
      );
    expect(callers(everything, "merger")).toEqual(["query", "monitoring"]);
    expect(callers(everything, "query").slice(0, 2)).toEqual(["test", "backup"]);
    expect(callers(everything, "dedupe")).toEqual(["monitoring"]);
    const closed = await render({ networkPolicy: { clients: [], monitoring: [] } });
    expect(callers(closed, "query")).toEqual(["test"]);
    expect(callers(closed, "worker")).toBeUndefined();
  });

  test("scrapes the gauges only if an output has them, with the same credentials", async () => {
    const endpoints = (objects) => named(objects, "ServiceMonitor", "sketchd").spec.endpoints;
    const [own, gauges] = endpoints(everything);
    expect(gauges).toMatchObject({ ...own, path: "/v1/metrics" });
    const none = { config: { outputs: { reach: { metrics: false } } } };
    expect(endpoints(await render(...EU, EVERYTHING, none))).toEqual([own]);
  });

  test("leaves the number of workers to KEDA, and gives it Kafka's credentials", () => {
    expect(named(everything, "Deployment", "sketchd-worker").spec).not.toHaveProperty("replicas");
    expect(named(everything, "ScaledObject", "sketchd-worker").spec.triggers).toMatchObject([
      {
        metadata: {
          consumerGroup: "counts-workers-clicks",
          lagThreshold: "500000",
          tls: "enable",
          sasl: "scram_sha512",
        },
        authenticationRef: { name: "sketchd-worker" },
      },
    ]);
    expect(named(everything, "TriggerAuthentication", "sketchd-worker").spec.secretTargetRef).toEqual([
      { parameter: "ca", name: "kafka-eu", key: "ca.crt" },
      { parameter: "cert", name: "client", key: "tls.crt" },
      { parameter: "key", name: "client", key: "tls.key" },
      { parameter: "password", name: "kafka-eu", key: "password" },
      { parameter: "username", name: "sketchd-worker", key: "username" },
    ]);
    expect(atob(named(everything, "Secret", "sketchd-worker").data.username)).toBe("sketchd-eu");
  });

  test("gives the roles their service account", () => {
    expect(named(everything, "ServiceAccount", "sketchd").metadata.annotations).toEqual(
      EVERYTHING.serviceAccount.annotations,
    );
    expect(named(everything, "StatefulSet", "sketchd-merger").spec.template.spec.serviceAccountName).toBe(
      "sketchd",
    );
  });

  const oauth = {
    mechanism: "oauthbearer",
    tokenUrl: "https://login.example/token",
    clientId: "id",
    clientSecret: { secret: "login", key: "secret" },
    scope: "a b",
    extensions: { identityPoolId: "pool-1", logicalCluster: "lkc-1" },
  };
  const scaled = (sasl, topic: unknown = "clicks") => ({
    keda: { enabled: true },
    config: {
      kafka: { brokers: ["kafka.example:9093"], ssl: true, sasl },
      sources: { clicks: { topic } },
      sketches: { users: { source: "clicks", type: "hll", key: "user" } },
    },
  });

  test("passes an OAuth client to sketchd and to KEDA", async () => {
    const objects = await render(scaled(oauth));
    const tokens = { readToken: "r", writeToken: "w", clusterToken: "c" };
    const { worker } = await containersOf(objects, { "sketchd-tokens": tokens, login: { secret: "s" } });
    const config = parseConfig(configText(objects, "worker"), "", worker.env);
    expect(config.kafka.sasl).toEqual({ ...oauth, clientSecret: "s" });

    const { data } = named(objects, "Secret", "sketchd-worker");
    const parameters = named(objects, "TriggerAuthentication", "sketchd-worker").spec.secretTargetRef.map(
      ({ parameter, name, key }) => [parameter, name === "login" ? key : atob(data[key])],
    );
    expect(Object.fromEntries(parameters)).toEqual({
      username: "id",
      password: "secret",
      oauthTokenEndpointUri: oauth.tokenUrl,
      scopes: "a,b",
      oauthExtensions: "identityPoolId=pool-1,logicalCluster=lkc-1",
    });
  });

  test("lets KEDA log in with IAM, and watch all of a source's topics", async () => {
    const objects = await render(scaled({ mechanism: "aws-iam", region: "eu-west-1" }, ["web", "ios"]));
    const [{ metadata, authenticationRef }] = named(objects, "ScaledObject", "sketchd-worker").spec.triggers;
    expect(metadata).toMatchObject({
      sasl: "oauthbearer",
      saslTokenProvider: "aws_msk_iam",
      awsRegion: "eu-west-1",
    });
    expect(metadata).not.toHaveProperty("topic");
    expect(named(objects, "TriggerAuthentication", authenticationRef.name).spec).toEqual({
      podIdentity: { provider: "aws" },
    });
  });

  const keda = { enabled: true };
  const vault = {
    extraVolumes: [{ name: "vault", emptyDir: {} }],
    extraVolumeMounts: [{ name: "vault", mountPath: "/vault" }],
  };
  const kafka = (settings) => ({ config: { kafka: settings } });
  const clicks = (source) => ({ config: { sources: { clicks: source } } });
  const seen = (sketch) => ({ config: { sketches: { seen: sketch } } });
  test.each([
    [{ merger: { replica: 3 } }, "replica"],
    [{ worker: { replicas: "two" } }, "integer"],
    [kafka({ brokers: [] }), "list your brokers"],
    [{ config: { auth: { readToken: "x" } } }, "set auth.secret"],
    [{ config: { tls: { cert: "x" } } }, "set tls.secret"],
    [{ config: { region: "us" } }, "a name that none of its peers has"],
    [kafka({ sasl: { password: "x" } }), "config.kafka.sasl.password would be readable"],
    [{ config: { peers: { us: { ssl: { ca: "/ca.pem" } } } } }, "config.peers.us.ssl.ca names a file"],
    [kafka({ sasl: { ...oauth, clientSecret: "x" } }), "config.kafka.sasl.clientSecret would be readable"],
    [kafka({ sasl: { mechanism: "oauthbearer", tokenFile: "/token" } }), "write { audience: AUDIENCE }"],
    [
      scaled({ mechanism: "oauthbearer", tokenFile: { audience: "kafka" } }),
      "KEDA can't log in with a token file",
    ],
    [{ serviceAccount: { annotations: { a: "b" } } }, "set serviceAccount.create=true"],
    [clicks({ registry: "https://u:p@registry.example" }), "set NAME from a Secret"],
    [clicks({ registry: "https://${U}:p@registry.example" }), "set NAME from a Secret"],
    [clicks({ registry: { url: "https://registry.example", user: "u", password: "p" } }), "from a Secret"],
    [seen({ source: "click" }), "add that under config.sources"],
    [{ config: { outputs: { o: { sketch: "visitor" } } } }, "add that under config.sketches"],
    [{ config: { outputs: { o: { sketch: "visitors", where: { true: 1 } } } } }, "put it in quotes"],
    [seen({ where: { account: 2n ** 60n + 1n } }), "put it in quotes"],
    [seen({ where: { true: 1 } }), "put it in quotes"],
    [{ config: { sources: { "helm-test": {} } } }, "choose another"],
    [{ files: { "sketchd.yaml": "" } }, "put those settings under config"],
    [{ merger: { replicas: 26 } }, "set it to 25 or less"],
    [{ dedupe: { replicas: 14 } }, "set it to 13 or less"],
    [{ worker: { storage: { size: "1Gi" } } }, "storage"],
    [{ image: { digest: "0a0a" } }, "sha256"],
    [{ rackFrom: "zone", ...kafka({ rack: "a" }) }, "leave out config.kafka.rack"],
    [{ commonLabels: { "app.kubernetes.io/name": "x" } }, "which the chart sets"],
    [{ merger: { extraVolumes: [{ name: "data" }] } }, "choose another name"],
    [{ ...vault, ...kafka({ ssl: { ca: "/vaults/ca.pem" } }) }, "mount it with extraVolumeMounts"],
    [{ keda, ...vault, ...kafka({ ssl: { ca: "/vault/ca.pem" } }) }, "KEDA can't read the file"],
    [{ merger: { terminationGracePeriodSeconds: 20 } }, "set it to 25 or more"],
    [{ query: { preStopSeconds: 30, terminationGracePeriodSeconds: 30 } }, "set it to 40 or more"],
    [{ query: { autoscaling: { enabled: true, minReplicas: 9 } } }, "lower the one"],
    [{ query: { autoscaling: { enabled: true }, resources: null } }, "set query.resources.requests.cpu"],
    [{ ingress: { enabled: true } }, "list your hosts"],
    [{ backup: { enabled: true } }, "name it in backup.existingClaim"],
    [{ backup: { keep: 0 } }, "keep"],
    [{ serviceMonitor: { enabled: true }, networkPolicy: { monitoring: [] } }, "name its namespace"],
    [{ keda, ...clicks({ topic: "" }) }, "add a sketch whose source has a topic"],
    [{ keda, ...clicks({ topic: "${TOPIC}" }) }, "write out"],
    [{ keda, ...kafka({ brokers: ["kafka:9092"] }) }, "SERVICE.NAMESPACE.svc"],
    [{ keda: { ...keda, minReplicas: 20 } }, "lower the one"],
  ])("refuses bad values (%#), and says what to do", async (values, advice) => {
    await expect(render(...EU, values)).rejects.toMatchObject({ stderr: expect.stringContaining(advice) });
  });
});
