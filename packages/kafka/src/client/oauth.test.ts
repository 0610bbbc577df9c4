import { once } from "node:events";
import { createServer } from "node:http";
import { tokenEndpoint } from "./oauth.ts";
import { SecurityMismatch } from "./sasl.ts";

const jwt = (seconds) =>
  `e30.${Buffer.from(`{"exp":${Date.now() / 1000 + seconds}}`).toString("base64url")}.c2ln`;

async function ask(status, body) {
  const server = createServer((_request, response) =>
    response.writeHead(status, { location: "/elsewhere" }).end(JSON.stringify(body)),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const tokenUrl = `http://127.0.0.1:${server.address().port}/token`;
  const issue = tokenEndpoint({ tokenUrl, clientId: "id", clientSecret: "SECRET" }, "kafka.sasl");
  return issue(new AbortController().signal).finally(() => server.close());
}

test.each([
  ["expires_in", () => ({ access_token: "opaque", expires_in: 1000 }), 1000],
  ["expires_in as text", () => ({ access_token: "opaque", expires_in: "1000" }), 1000],
  ["the JWT", () => ({ access_token: jwt(2000) }), 2000],
  ["a JWT that ends first", () => ({ access_token: jwt(500), expires_in: 1000 }), 500],
  ["expires_in if the clock is ahead", () => ({ access_token: jwt(-500), expires_in: 1000 }), 1000],
  ["a default", () => ({ access_token: "opaque", expires_in: null }), 300],
])("the lifetime comes from %s", async (_what, body, seconds) => {
  const { expiresAt } = await ask(200, body());
  expect((expiresAt - Date.now()) / 1000).toBeCloseTo(seconds, -2);
});

test.each([
  [400, { error: "invalid_scope" }, true, "refuses the scope in kafka.sasl (invalid_scope)"],
  [401, { error: "SECRET" }, true, "clientSecret or scope in kafka.sasl (HTTP 401)"],
  [503, "SECRET", false, "kafka.sasl.tokenUrl answers HTTP 503 without an access token"],
  [307, {}, false, "answers HTTP 307"],
  [200, { access_token: "SECRET\x01a=b" }, false, "answers HTTP 200 without an access token"],
])("HTTP %i with %j is explained", async (status, body, isMismatch, problem) => {
  const error = await ask(status, body).catch((error) => error);
  expect(error.message).toContain(problem);
  expect(error.message).not.toContain("SECRET");
  expect(error instanceof SecurityMismatch).toBe(isMismatch);
});
