import { once } from "node:events";
import { readFileSync } from "node:fs";
import * as http from "node:http";
import * as https from "node:https";
import { makeCertificate } from "../../../../test/support/certificates.ts";
import { callApi } from "./api.ts";

function tlsServer() {
  const { cert, key } = makeCertificate();
  return https.createServer({ cert: readFileSync(cert), key: readFileSync(key) });
}

function cuttingServer() {
  return http.createServer((_request, response) => {
    response.writeHead(200, { "content-length": 100 }).write("{", () => response.destroy());
  });
}

test.each([
  ["an unknown certificate", tlsServer, "https", undefined, /not trusted.*NODE_EXTRA_CA_CERTS/],
  ["http:// on a port with TLS", tlsServer, "http", undefined, /use https:/],
  ["https:// on a port without", cuttingServer, "https", undefined, /use http:/],
  ["an answer that is cut off", cuttingServer, "http", undefined, /was cut off/],
  ["a token with a line end", cuttingServer, "http", "secret\r", /^the token has a line end/],
])("%s is named as the cause", async (_name, create, protocol, token, problem) => {
  const server = create().listen(0, "127.0.0.1");
  await once(server, "listening");
  try {
    const url = `${protocol}://127.0.0.1:${server.address().port}`;
    await expect(callApi({ url, token }, (sketchd) => sketchd.sources())).rejects.toThrow(problem);
  } finally {
    server.close();
  }
});
