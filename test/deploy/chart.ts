import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { parse, parseAllDocuments } from "yaml";
import { configFile } from "../support/index.ts";

export const DEPLOY = fileURLToPath(new URL("../../deploy", import.meta.url));
export const CHART = `${DEPLOY}/helm/sketchd`;
export const NAMESPACE = "analytics";

export const run = promisify(execFile);

/** Renders a release named "sketchd". Later values override earlier ones, as with several `-f` flags. */
export async function render(...values: object[]) {
  const { stdout } = await run("helm", [
    ...["template", "sketchd", CHART, "--namespace", NAMESPACE],
    ...values.flatMap((each) => ["--values", configFile(each)]),
  ]);
  return parseAllDocuments(stdout).flatMap((document) => document.toJS() ?? []);
}

/** A file of the two-region example. */
export function example(name: "common" | "eu" | "us") {
  return parse(readFileSync(`${DEPLOY}/helm/two-regions/${name}.yaml`, "utf8"));
}

export function named(objects, kind: string, name: string) {
  return objects.find((object) => object.kind === kind && object.metadata.name === name);
}

/** The pods that controllers would create from the objects: the first of each workload, and any bare pod. */
export function podsOf(objects) {
  return objects.flatMap((object) => {
    if (object.kind === "Pod") return object;
    const {
      template,
      serviceName,
      volumeClaimTemplates = [],
    } = object.spec?.jobTemplate?.spec ?? object.spec ?? {};
    if (!template) return [];
    const name = `${object.metadata.name}-0`;
    const claims = volumeClaimTemplates.map(({ metadata }) => ({
      name: metadata.name,
      persistentVolumeClaim: { claimName: `${metadata.name}-${name}` },
    }));
    return {
      apiVersion: "v1",
      kind: "Pod",
      metadata: { ...template.metadata, name, namespace: NAMESPACE },
      spec: { ...template.spec, subdomain: serviceName, volumes: [...template.spec.volumes, ...claims] },
    };
  });
}

export function selects(labels: object, { metadata }): boolean {
  return Object.entries(labels).every(([name, value]) => metadata.labels[name] === value);
}

/** Values that switch every option on. They apply on top of the example for "eu". */
export const EVERYTHING = {
  image: { tag: "1.2", digest: `sha256:${"0a".repeat(32)}`, pullSecrets: ["pull"] },
  config: {
    kafka: {
      prefix: "counts",
      createTopics: false,
      ssl: { cert: { secret: "client", key: "tls.crt" }, key: { secret: "client", key: "tls.key" } },
    },
    peers: {
      us: { sasl: { username: { secret: "kafka-us", key: "username" } } },
      ap: {
        brokers: ["kafka.ap.example:9093"],
        ssl: true,
        sasl: { mechanism: "oauthbearer", tokenFile: { audience: "kafka" } },
      },
    },
    sources: {
      orders: { topic: "${ORDERS_TOPIC}", format: "protobuf", proto: "order.proto" },
    },
    outputs: {
      daily: { sketch: "visitors", step: "1d", topic: "daily-users" },
      reach: { sketch: "visitors", over: "1d", min: 1_000_000, metrics: true },
    },
  },
  files: { "order.proto": 'syntax = "proto3";\nmessage Order { string id = 1; }\n' },
  env: [
    { name: "ORDERS_TOPIC", value: "orders" },
    { name: "TZ", value: "UTC" },
  ],
  envFrom: [{ configMapRef: { name: "proxy" } }],
  extraVolumes: [{ name: "schemas", emptyDir: {} }],
  extraVolumeMounts: [{ name: "schemas", mountPath: "/schemas" }],
  initContainers: [{ name: "fetch", image: "fetch", volumeMounts: [{ name: "schemas", mountPath: "/out" }] }],
  rackFrom: "node",
  commonLabels: { "cost-center": "42" },
  tls: { secret: "sketchd-tls" },
  serviceAccount: { create: true, annotations: { "eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/r" } },
  podAnnotations: { owner: "data" },
  podLabels: { team: "data" },
  merger: {
    storage: { className: "fast" },
    nodeSelector: { disk: "ssd" },
    tolerations: [{ key: "dedicated", operator: "Exists" }],
    env: [{ name: "TZ", value: "CET" }],
    annotations: { "reloader.example/auto": "false" },
    podAnnotations: { owner: "storage" },
    podLabels: { tier: "state" },
    extraVolumes: [{ name: "dumps", emptyDir: {} }],
    extraVolumeMounts: [{ name: "dumps", mountPath: "/dumps" }],
    topologySpreadConstraints: [{ topologyKey: "rack", maxSkew: 1, whenUnsatisfiable: "DoNotSchedule" }],
  },
  query: {
    redis: true,
    service: { type: "LoadBalancer", annotations: { internal: "true" } },
    preStopSeconds: 45,
    autoscaling: { enabled: true, behavior: { scaleDown: { stabilizationWindowSeconds: 600 } } },
  },
  ingress: {
    enabled: true,
    className: "public",
    annotations: { "cert-manager.io/issuer": "public" },
    hosts: [{ host: "*.sketchd.example" }, { host: "api.example", paths: [{ path: "/v1" }] }],
    tls: [{ secretName: "public", hosts: ["api.example"] }],
  },
  backup: { enabled: true, existingClaim: "backups", podLabels: { tier: "batch" }, nodeSelector: { a: "b" } },
  serviceMonitor: { enabled: true, labels: { release: "prometheus" } },
  keda: { enabled: true },
};
