// OAuth 2 access tokens: from a token endpoint, by the client credentials grant (RFC 6749, 4.4), or from a file.
import { readFile } from "node:fs/promises";
import type { Agent } from "undici";
import { z } from "zod";
import { type ClientCredentials, SecurityMismatch } from "./sasl.ts";
import type { Issuer, Tokens } from "./tokens.ts";

const TIMEOUT_MS = 10_000;
const AGENT_OPTIONS = { headersTimeout: TIMEOUT_MS, bodyTimeout: TIMEOUT_MS, maxResponseSize: 2 ** 20 };
/** For a token that is no JWT, and that comes without `expires_in`. */
const ASSUMED_LIFETIME_MS = 5 * 60_000;
/** RFC 6750's b64token. Other characters could end the token's field in the SASL message. */
const BEARER_TOKEN = /^[\w.~+/-]+=*$/;

const tokenResponse = z.object({
  access_token: z.string().regex(BEARER_TOKEN),
  // Some endpoints send the number as text.
  expires_in: z.coerce.number().positive().optional().catch(undefined),
});
/** Only a standard code is quoted, since the rest of a response may repeat the request. */
const errorResponse = z.object({
  error: z.enum([
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
  ]),
});
const claims = z.object({ exp: z.number() });

/** `setting` is the place of `sasl` in the configuration. Redirects are not followed. */
export function tokenEndpoint(credentials: ClientCredentials, setting: string): Issuer {
  const { tokenUrl, clientId, clientSecret, scope } = credentials;
  const headers = {
    accept: "application/json",
    authorization: `Basic ${btoa([clientId, clientSecret].map(encodeURIComponent).join(":"))}`,
    "content-type": "application/x-www-form-urlencoded",
  };
  const form = new URLSearchParams({ grant_type: "client_credentials", ...(scope && { scope }) });
  let dispatcher: Agent | undefined;

  async function post(signal: AbortSignal): Promise<{ status: number; json: unknown }> {
    // undici takes several megabytes, which the other logins are spared.
    const undici = await import("undici");
    dispatcher ??= new undici.Agent(AGENT_OPTIONS);
    try {
      const options = { method: "POST", headers, body: String(form), dispatcher, signal, reset: true };
      const { statusCode, body } = await undici.request(tokenUrl, options);
      return { status: statusCode, json: jsonOf(await body.text()) };
    } catch (error) {
      const { code = "no connection" } = error as NodeJS.ErrnoException;
      throw new Error(`${setting}.tokenUrl can't be reached (${code})`, { cause: error });
    }
  }

  return async (signal) => {
    const askedAt = Date.now();
    const { status, json } = await post(signal);
    if ([400, 401, 403].includes(status)) {
      const code = errorResponse.safeParse(json).data?.error;
      const refused = code === "invalid_scope" ? "the scope" : "the clientId, clientSecret or scope";
      throw new SecurityMismatch(
        `the token endpoint refuses ${refused} in ${setting} (${code ?? `HTTP ${status}`})`,
      );
    }
    const { data } = tokenResponse.safeParse(json);
    if (status !== 200 || !data)
      throw new Error(`${setting}.tokenUrl answers HTTP ${status} without an access token`);

    const { access_token: value, expires_in: seconds } = data;
    // An endpoint that caches tokens may repeat the first `expires_in`. A JWT that seems to have expired on arrival
    // shows only that this machine's clock is ahead.
    const ends = [askedAt + 1000 * (seconds ?? 0), expiryOf(value) ?? 0].filter((end) => end > askedAt);
    return { value, expiresAt: ends.length > 0 ? Math.min(...ends) : askedAt + ASSUMED_LIFETIME_MS };
  };
}

/** Reads the file for each login, since another program renews it. */
export function tokenFile(path: string, setting: string): Tokens {
  async function get(): Promise<string> {
    // The error must not quote the path, which may be a token that was put there by mistake.
    const text = await readFile(path, "utf8").catch(({ code }: NodeJS.ErrnoException) => {
      throw new SecurityMismatch(`${setting} cannot be read (${code})`);
    });
    const token = text.trim();
    if (!BEARER_TOKEN.test(token))
      throw new SecurityMismatch(`${setting} must hold a token and nothing else`);
    // A broker allows for clock skew, so it would accept the login and then hang up without a reason.
    const expiry = new Date(expiryOf(token) ?? NaN);
    if (expiry.getTime() <= Date.now())
      throw new SecurityMismatch(`the token in ${setting} expired at ${expiry.toISOString()}`);
    return token;
  }
  return { setting, get };
}

/** Undefined unless the token is a JWT with an expiry. Verifying it is the broker's job. */
function expiryOf(token: string): number | undefined {
  const payload = Buffer.from(token.split(".")[1] ?? "", "base64url");
  const { data } = claims.safeParse(jsonOf(payload.toString()));
  return data && 1000 * data.exp;
}

function jsonOf(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
