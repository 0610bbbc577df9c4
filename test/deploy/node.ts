// Does a kubelet's work for the chart's pods, with processes for containers and folders for volumes.
import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { makeCertificate } from "../support/certificates.ts";
import { freePort, tempDir } from "../support/index.ts";
import { named, NAMESPACE, podsOf, selects } from "./chart.ts";

/** A self-signed certificate for loopback, as the keys of a TLS Secret. */
export function certificate() {
  const files = makeCertificate();
  const [key, crt] = [files.key, files.cert].map((file) => readFileSync(file, "utf8"));
  return { "tls.key": key, "tls.crt": crt, "ca.crt": crt };
}

/** A field of the downward API. A label or an annotation that the pod lacks is empty. */
export function fieldOf(pod, fieldPath: string): string {
  const [, path, key] = /^(.*?)(?:\['(.*)'\])?$/.exec(fieldPath);
  const field = path.split(".").reduce((object, name) => object[name], pod);
  return key ? (field?.[key] ?? "") : field;
}

/**
 * Each pod's container, by its name, as it would be started. Only addresses and mount points change. A cluster DNS name
 * becomes a loopback address only if the chart's Services would make it resolve.
 */
export async function containersOf(objects, secrets: Record<string, Record<string, string>>) {
  const pods = podsOf(objects).map((pod) => ({ ...pod, spec: { ...pod.spec, nodeName: "node-1" } }));
  const ports = new Map();
  for (const pod of pods) {
    const own = {};
    for (const { name } of pod.spec.containers[0].ports ?? []) own[name] = await freePort();
    ports.set(pod, own);
  }

  const addresses = new Map<string, string>();
  for (const { metadata, spec } of objects.filter(({ kind }) => kind === "Service")) {
    const pod = pods.find((each) => selects(spec.selector, each));
    const ownName = spec.clusterIP === "None" && pod.spec.subdomain === metadata.name;
    const host = `${ownName ? `${pod.metadata.name}.` : ""}${metadata.name}.${NAMESPACE}.svc`;
    for (const { port, targetPort } of spec.ports)
      addresses.set(`${host}:${port}`, `127.0.0.1:${ports.get(pod)[targetPort]}`);
  }

  const secret = (name: string, key: string) => secrets[name]?.[key] ?? missing(`${key} in Secret ${name}`);
  function filesOf({ configMap, projected }): [string, string][] {
    if (configMap) return Object.entries(named(objects, "ConfigMap", configMap.name).data);
    return (projected?.sources ?? []).flatMap(({ secret: source, serviceAccountToken: token }) =>
      token
        ? [[token.path, `token-for-${token.audience}`]]
        : source.items.map(({ key, path }) => [path, secret(source.name, key)]),
    );
  }

  function containerOf(pod) {
    const [container] = pod.spec.containers;
    const { volumeMounts = [], command, args = [], workingDir } = container;
    const root = tempDir();
    const mounted = (path: string) => volumeMounts.some(({ mountPath }) => path.startsWith(`${mountPath}/`));
    const localize = (text: string) =>
      text
        .replace(/(?<=^|[= ])\/[\w./-]+/g, (path) => (mounted(path) ? root + path : missing(path)))
        .replace(/[\w.-]+\.svc:\d+/g, (address) => addresses.get(address) ?? missing(address))
        .replace("=0.0.0.0", "=127.0.0.1")
        .replace(/(?<=port=)\d+/, (port) => {
          const declared = container.ports.find(({ containerPort }) => containerPort === Number(port));
          return ports.get(pod)[declared.name];
        });

    function mount() {
      for (const { name, mountPath } of volumeMounts) {
        mkdirSync(root + mountPath, { recursive: true });
        for (const [file, text] of filesOf(pod.spec.volumes.find((volume) => volume.name === name))) {
          writeFileSync(join(root, "next"), file === "sketchd.yaml" ? localize(text) : text);
          renameSync(join(root, "next"), join(root, mountPath, file));
        }
      }
    }
    mount();
    const env: Record<string, string> = {};
    for (const { name, value, valueFrom: { secretKeyRef, fieldRef } = {} } of container.env) {
      if (secretKeyRef) env[name] = secret(secretKeyRef.name, secretKeyRef.key);
      else env[name] = fieldRef ? fieldOf(pod, fieldRef.fieldPath) : localize(value);
    }
    const expand = (arg: string) => arg.replace(/\$\((\w+)\)/g, (whole, name) => env[name] ?? whole);
    const probes = [container.startupProbe, container.livenessProbe, container.readinessProbe];
    return {
      command: command?.map(expand),
      args: args.map(expand).map(localize),
      env,
      cwd: workingDir && root + workingDir,
      /** Updates the mounted files after a change to `secrets`. */
      mount,
      ports: ports.get(pod),
      probes: probes
        .flatMap((probe) => probe?.httpGet ?? [])
        .map(({ scheme, port, path }) => `${scheme}://127.0.0.1:${ports.get(pod)[port]}${path}`),
    };
  }

  return Object.fromEntries(pods.map((pod) => [pod.spec.containers[0].name, containerOf(pod)]));
}

function missing(what: string): never {
  throw new Error(`The pod would not find ${what}`);
}
