// The SASL exchange on a new connection. kafkajs's public `sasl` option works only on kafkajs's own connections, and
// it exports no authenticator, so those for passwords are imported by their paths. Its OAUTHBEARER authenticator is
// not used: it ignores the broker's answer, and so takes a refusal for a success.
import { unlessAborted } from "@sketchd/async";
import type { Logger } from "@sketchd/core";
import plain from "kafkajs/src/broker/saslAuthenticator/plain.js";
import scram256 from "kafkajs/src/broker/saslAuthenticator/scram256.js";
import scram512 from "kafkajs/src/broker/saslAuthenticator/scram512.js";
import { check, ERRORS } from "./errors.ts";
import type { Address, Api, RequestOf, ResponseOf } from "./messages.ts";
import { type PasswordSasl, SecurityMismatch, type TokenSasl } from "./sasl.ts";
import type { Security } from "./security.ts";
import { redact } from "./tokens.ts";

const AUTHENTICATORS = { plain, "scram-sha-256": scram256, "scram-sha-512": scram512 };
/**
 * A broker disconnects when it reads a request after the SASL session has ended, but still answers one that it read
 * before, such as a long poll or a JoinGroup. The rest of the session is left for requests that are on their way.
 */
const SESSION_SHARE_USED = 0.8;
/** Ends each field of an OAUTHBEARER message, and the message (RFC 7628, 3.1). */
const SEPARATOR = "\x01";
/** kafkajs's codecs keep the 32-bit size in front of the SASL bytes. */
const SIZE_BYTES = 4;

interface Login {
  readonly address: Address;
  readonly security: Security;
  readonly log: Logger;
  /** Aborts when the connection closes. */
  readonly signal: AbortSignal;
  readonly exchange: <Name extends Api>(api: Name, request: RequestOf<Name>) => Promise<ResponseOf<Name>>;
}

type Step = (authBytes: Buffer) => Promise<ResponseOf<"SaslAuthenticate">>;

/**
 * Logs in on a new connection, if SASL is configured, and resolves with the time until which it may be used, by
 * `performance.now`. Reauthenticating would have to wait for the requests in flight, so a new connection is used instead.
 */
export async function logIn(login: Login): Promise<number> {
  const { security, exchange } = login;
  const { sasl } = security;
  if (!sasl) return Infinity;
  const setting = `${security.section}.sasl`;
  const mechanism = "password" in sasl ? sasl.mechanism.toUpperCase() : "OAUTHBEARER";
  const { errorCode, enabledMechanisms } = await exchange("SaslHandshake", { mechanism });
  if (errorCode === ERRORS.ILLEGAL_SASL_STATE)
    throw new SecurityMismatch(`the port has no SASL; remove ${setting}`);
  if (errorCode === ERRORS.UNSUPPORTED_SASL_MECHANISM) {
    const offered = enabledMechanisms.join(", ").toLowerCase();
    throw new SecurityMismatch(
      `${setting}.mechanism is ${sasl.mechanism}, and the port takes only ${offered}`,
    );
  }
  if (errorCode !== 0) throw new Error(`the SASL handshake failed with error code ${errorCode}`);

  let usableUntil = Infinity;
  const step: Step = async (authBytes) => {
    const sentAt = performance.now();
    const answer = await exchange("SaslAuthenticate", { authBytes });
    const sessionMs = Number(answer.sessionLifetimeMs);
    if (sessionMs > 0) usableUntil = sentAt + SESSION_SHARE_USED * sessionMs;
    return answer;
  };
  await ("password" in sasl ? sendPassword(sasl, login, step) : sendToken(sasl, login, step));
  return usableUntil;
}

async function sendPassword(
  sasl: PasswordSasl,
  { address, security, log }: Login,
  step: Step,
): Promise<void> {
  let refusal: SecurityMismatch | undefined;
  const authenticator = AUTHENTICATORS[sasl.mechanism](sasl)({
    ...address,
    logger: loggerFor(log),
    saslAuthenticate: async ({ request, response }) => {
      const answer = await step(await request.encode());
      if (answer.errorCode === ERRORS.SASL_AUTHENTICATION_FAILED) {
        const setting = `${security.section}.sasl (${sasl.mechanism.toUpperCase()})`;
        refusal = new SecurityMismatch(`it refuses the username or password in ${setting}`);
      }
      check(answer.errorCode);
      return response.parse(await response.decode(answer.authBytes));
    },
  });
  // kafkajs replaces whatever is thrown at it with an error of its own.
  await authenticator.authenticate().catch((error: unknown) => {
    throw refusal ?? error;
  });
}

async function sendToken(sasl: TokenSasl, { address, security, signal }: Login, step: Step): Promise<void> {
  const tokens = security.tokensFor(address);
  const token = await unlessAborted(tokens.get(), signal);
  if (token === undefined) throw new Error("the connection was closed");
  const extensions = Object.entries((sasl.mechanism === "oauthbearer" && sasl.extensions) || {});
  const fields = ["n,,", `auth=Bearer ${token}`, ...extensions.map((pair) => pair.join("="))];
  const { errorCode, errorMessage, authBytes } = await step(
    sized(fields.join(SEPARATOR) + SEPARATOR.repeat(2)),
  );

  // A broker refuses a token with a challenge that has no error code, and fails the login once that is acknowledged.
  const challenge = authBytes.subarray(SIZE_BYTES).toString();
  if (errorCode === 0 && challenge) await step(sized(SEPARATOR)).catch(() => undefined);
  else if (errorCode !== ERRORS.SASL_AUTHENTICATION_FAILED) return check(errorCode);
  tokens.onRefused?.(token);
  const reason = redact((errorMessage || challenge || "no reason given").replaceAll(token, "…"));
  throw new SecurityMismatch(`it refuses the token from ${tokens.setting}: ${reason}`);
}

function sized(message: string): Buffer {
  const bytes = Buffer.concat([Buffer.alloc(SIZE_BYTES), Buffer.from(message)]);
  bytes.writeInt32BE(bytes.length - SIZE_BYTES);
  return bytes;
}

function loggerFor(log: Logger): object {
  const debug = (message: string, fields: object): void => log.debug({ kafkajs: fields }, message);
  return { error: debug, warn: debug, info: debug, debug: (): void => {} };
}
