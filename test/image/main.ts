// Builds deploy/Dockerfile with Buildah, on a stand-in for its base, and checks that the image serves as user 1000.
// This needs root and the npm registry, so it is not part of `npm test`.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { chmodSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { configFile, startSketchd, tempDir } from "../support/index.ts";

const DOCKERFILE = "deploy/Dockerfile";
const USER = 1000;
const BASE_CERTIFICATES = "/etc/stand-in-ca.pem";

const storage = tempDir();
// These need neither a daemon nor overlay mounts, and leave the machine's own images alone.
const BUILDAH = ["buildah", "--storage-driver=vfs", `--root=${storage}/root`, `--runroot=${storage}/run`];
const CHROOT = "--isolation=chroot";

function run([program, ...args]: string[]): string {
  return execFileSync(program, args, { encoding: "utf8", stdio: "pipe", maxBuffer: Infinity }).trim();
}
const buildah = (...args: string[]) => run([...BUILDAH, ...args]);

/** Gives the stand-in the name that the Dockerfile asks for. */
function commitBase(): void {
  const base = buildah("from", "scratch");
  buildah("copy", base, run(["test/image/stand-in.sh"]), "/");
  buildah("config", "--env=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", base);
  // Behind a proxy, npm needs this machine's authorities.
  if (process.env.NODE_EXTRA_CA_CERTS) {
    buildah("copy", "--chmod=644", base, process.env.NODE_EXTRA_CA_CERTS, BASE_CERTIFICATES);
    buildah("config", `--env=NODE_EXTRA_CA_CERTS=${BASE_CERTIFICATES}`, base);
  }
  buildah("commit", "--rm", base, /^FROM (\S+)$/m.exec(readFileSync(DOCKERFILE, "utf8"))![1]);
}

async function checkImage(image: string): Promise<void> {
  const { Entrypoint, Cmd } = JSON.parse(buildah("inspect", "--type=image", image)).OCIv1.config;
  const container = buildah("from", "--pull-never", image);
  const token = randomUUID();
  const config = configFile({
    auth: { writeToken: token },
    sources: { clicks: {} },
    sketches: { visitors: { source: "clicks", type: "hll", key: "user" } },
  });
  chmodSync(config, 0o644);
  // `buildah run` applies the image's user and environment, but not its entry point.
  const inside = [...BUILDAH, "run", CHROOT, `--volume=${config}:/etc/sketchd.yaml:ro`, container, "--"];
  const program = [...inside, ...Entrypoint];

  assert.match(run([...program, ...Cmd]), /Usage: sketchd/);
  // The test stays on loopback, but a container must not.
  assert.equal(run([...inside, "printenv", "SKETCHD_HOST"]), "0.0.0.0");
  assert.equal(run([...inside, "find", "/app", "-writable"]), "");

  const args = ["--config=/etc/sketchd.yaml", "--host=127.0.0.1"];
  const server = await startSketchd("serve", { program, args });
  try {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const body = JSON.stringify(["ada", "bob", "ada"].map((user) => ({ user })));
    const posted = await fetch(`${server.url}/v1/sources/clicks/events`, { method: "POST", headers, body });
    assert.equal(posted.status, 200);
    const counted = await fetch(`${server.url}/v1/sketches/visitors/count`, { headers });
    assert.equal((await counted.json()).count, 2);
    assert.match(await (await fetch(server.url)).text(), /<title>sketchd/);
    const client = [...program, "count", "visitors", `--url=${server.url}`, `--token=${token}`];
    assert.match(run(client), /^2 distinct/);

    const data = join(buildah("mount", container), "data");
    const owners = readdirSync(data).map((name) => statSync(join(data, name)).uid);
    assert.deepEqual(new Set(owners), new Set([USER]));
  } finally {
    await server.stop();
    rmSync(dirname(config), { recursive: true });
  }
}

try {
  commitBase();
  buildah("build", CHROOT, "--pull-never", `--file=${DOCKERFILE}`, "--tag=sketchd", ".");
  await checkImage("localhost/sketchd");
  console.log(`the image serves a count as user ${USER}: ok`);
} finally {
  rmSync(storage, { recursive: true });
}
