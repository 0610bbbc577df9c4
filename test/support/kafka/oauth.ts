// An identity provider for tests: signed JWTs, and a token endpoint on loopback.
import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { tempDir } from "../scratch.ts";

export const ISSUER = "test-issuer";
export const AUDIENCE = "kafka";
/** Every client's secret. It has characters that must be encoded. */
export const CLIENT_SECRET = "s3cr3t-st4ple+%:é";

type Sign = (subject: string, seconds: number, claims?: object) => { token: string; expiresAt: number };

export function makeSigner(): { jwksUrl: string; sign: Sign } {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const header = { alg: "RS256", kid: "test" };
  const jwks = join(tempDir(), "jwks.json");
  writeFileSync(jwks, JSON.stringify({ keys: [{ ...publicKey.export({ format: "jwk" }), ...header }] }));
  const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString("base64url");
  return {
    jwksUrl: pathToFileURL(jwks).href,
    sign(sub, seconds, claims) {
      const iat = Math.floor(Date.now() / 1000);
      const exp = iat + seconds;
      const payload = { iss: ISSUER, aud: AUDIENCE, jti: randomUUID(), sub, iat, exp, ...claims };
      const signed = `${encode(header)}.${encode(payload)}`;
      const signature = sign("sha256", Buffer.from(signed), privateKey).toString("base64url");
      return { token: `${signed}.${signature}`, expiresAt: 1000 * exp };
    },
  };
}

/** Grants tokens whose subject is the client's id, and whose audience is the scope if there is one. */
export async function startTokenEndpoint(signToken: Sign, seconds: number) {
  const issued: { clientId: string; token: string; expiresAt: number }[] = [];
  /** The clients whose next request gets a 503. */
  const failOnce = new Set<string>();
  const server = createServer(async (request, response) => {
    const answer = (status: number, body: object) => response.writeHead(status).end(JSON.stringify(body));
    const form = new URLSearchParams(await text(request));
    const basic = atob(request.headers.authorization?.replace("Basic ", "") ?? "");
    const [clientId = "", secret] = basic.split(":").map(decodeURIComponent);
    if (failOnce.delete(clientId)) return answer(503, {});
    if (secret !== CLIENT_SECRET) return answer(401, { error: "invalid_client", error_description: secret });
    if (form.get("grant_type") !== "client_credentials") return answer(400, { error: "invalid_request" });
    const { token, expiresAt } = signToken(clientId, seconds, { aud: form.get("scope") ?? AUDIENCE });
    issued.push({ clientId, token, expiresAt });
    return answer(200, { access_token: token, token_type: "Bearer", expires_in: seconds });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    tokenUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}/token`,
    issuedTo: (client: string) => issued.filter(({ clientId }) => clientId === client),
    failOnce,
    close: () => void server.close(),
  };
}
