import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { logIn } from "./login.ts";
import { Security } from "./security.ts";

const folder = mkdtempSync(join(tmpdir(), "sketchd-login-"));
afterAll(() => rmSync(folder, { recursive: true }));

/** The SASL messages of a login to `host`. No socket is opened. */
async function messagesTo(host, { ssl, ...settings } = {}) {
  const sasl = { mechanism: "oauthbearer", tokenFile: join(folder, "token"), ...settings };
  writeFileSync(sasl.tokenFile, "abc\n");
  const { signal } = new AbortController();
  const messages = [];
  async function exchange(_api, { authBytes }) {
    if (authBytes) messages.push(authBytes.subarray(4).toString());
    return { errorCode: 0, authBytes: Buffer.alloc(4), sessionLifetimeMs: "0" };
  }
  const security = new Security({ ssl, sasl }, "kafka", {}, signal);
  await logIn({ address: { host, port: 9092 }, security, signal, exchange });
  return messages;
}

test("extensions follow the token", async () => {
  const extensions = { logicalCluster: "lkc-1", identityPoolId: "pool-2" };
  expect(await messagesTo("localhost", { extensions })).toEqual([
    "n,,\x01auth=Bearer abc\x01logicalCluster=lkc-1\x01identityPoolId=pool-2\x01\x01",
  ]);
});

test("an advertised host that is not loopback gets a token only over TLS, or with allowPlaintext", async () => {
  for (const host of ["kafka.example", "127.0.0.1.example"])
    await expect(messagesTo(host)).rejects.toThrow("unencrypted; set kafka.ssl");
  expect(await messagesTo("kafka.example", { ssl: {} })).toHaveLength(1);
  expect(await messagesTo("kafka.example", { allowPlaintext: true })).toHaveLength(1);
});
