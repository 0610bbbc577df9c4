// A real kube-apiserver on etcd. It has no controller and no node, so it validates objects but runs nothing.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, request } from "undici";
import { configFile, freePort, tempDir, until } from "../support/index.ts";
import { spawnServer } from "../support/server-process.ts";
import { run } from "./chart.ts";

/** Starts the server with one namespace, which has the restricted pod policy. */
export async function startApiServer(namespace: string) {
  const [folder, token] = [tempDir(), randomUUID()];
  const at = (name: string) => join(folder, name);
  const [port, etcdPort, peerPort] = [await freePort(), await freePort(), await freePort()];
  const [etcdUrl, peerUrl] = [etcdPort, peerPort].map((each) => `http://127.0.0.1:${each}`);
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  writeFileSync(at("accounts.key"), privateKey.export({ type: "sec1", format: "pem" }));
  writeFileSync(at("tokens.csv"), `${token},admin,1,system:masters\n`);

  const start = (program: string, readyLine: string, flags: object) =>
    spawnServer(
      [program, ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`)],
      at(`${program}.log`),
      readyLine,
    );
  const etcd = start("etcd", "ready to serve client requests", {
    "data-dir": at("etcd"),
    "listen-client-urls": etcdUrl,
    "advertise-client-urls": etcdUrl,
    "listen-peer-urls": peerUrl,
    "initial-advertise-peer-urls": peerUrl,
    "initial-cluster": `default=${peerUrl}`,
  });
  await etcd.ready;
  const server = start("kube-apiserver", "Serving securely", {
    "etcd-servers": etcdUrl,
    "bind-address": "127.0.0.1",
    "advertise-address": "127.0.0.1",
    "secure-port": port,
    "cert-dir": folder,
    "endpoint-reconciler-type": "none",
    "service-cluster-ip-range": "10.0.0.0/24",
    "token-auth-file": at("tokens.csv"),
    // A dry run doesn't store the chart's service account, so this plugin would refuse the pods that use it.
    "disable-admission-plugins": "ServiceAccount",
    // Copies a node's zone to its pods. It is on by default from Kubernetes 1.35.
    "feature-gates": "PodTopologyLabelsAdmission=true",
    "service-account-issuer": "test",
    "service-account-key-file": at("accounts.key"),
    "service-account-signing-key-file": at("accounts.key"),
  });
  await server.ready;
  const dispatcher = new Agent({ connect: { ca: readFileSync(at("apiserver.crt")) } });

  const url = `https://127.0.0.1:${port}`;
  const kubeconfig = configFile({
    clusters: [{ name: "test", cluster: { server: url, "certificate-authority": at("apiserver.crt") } }],
    users: [{ name: "test", user: { token } }],
    contexts: [{ name: "test", context: { cluster: "test", user: "test", namespace } }],
    "current-context": "test",
  });

  const send = (path: string, object?: object) =>
    request(url + path, {
      dispatcher,
      method: object ? "POST" : "GET",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: JSON.stringify(object),
    });

  /** Resolves with the server's refusal and warnings. */
  async function call(path: string, object?: object): Promise<string[]> {
    const { statusCode, headers, body } = await send(path, object);
    const text = await body.text();
    return [statusCode < 300 ? [] : text, headers.warning ?? []].flat();
  }

  const policy = (mode: string) => [`pod-security.kubernetes.io/${mode}`, "restricted"];
  const labels = Object.fromEntries(["enforce", "warn"].map(policy));
  await until(async () => (await call("/readyz")).length === 0, "kube-apiserver to be ready");
  expect(await call("/api/v1/namespaces", { metadata: { name: namespace, labels } })).toEqual([]);

  return {
    create: async (path: string, object: object) => expect(await call(path, object)).toEqual([]),
    get: async (path: string) => (await send(path)).body.json(),
    /** Runs Helm against this server, whatever cluster the environment names. */
    helm: (...args: string[]) =>
      run("helm", [...args, "--kubeconfig", kubeconfig], { env: { PATH: process.env.PATH, HOME: folder } }),
    /** The errors and warnings of a dry run that creates these objects. */
    async objections(objects): Promise<string[]> {
      const answers = objects.map((object) => {
        const group = object.apiVersion === "v1" ? "api" : "apis";
        const plural = `${object.kind.toLowerCase().replace(/y$/, "ie").replace(/s$/, "se")}s`;
        const path = `/${group}/${object.apiVersion}/namespaces/${namespace}/${plural}`;
        return call(`${path}?dryRun=All&fieldValidation=Strict`, object);
      });
      return (await Promise.all(answers)).flat();
    },
    stop: () => Promise.all([dispatcher.destroy(), server.kill(), etcd.kill()]),
  };
}
