import type { Logger } from "@sketchd/core";
import plain from "kafkajs/src/broker/saslAuthenticator/plain.js";
import scram256 from "kafkajs/src/broker/saslAuthenticator/scram256.js";
import scram512 from "kafkajs/src/broker/saslAuthenticator/scram512.js";
import { check, ERRORS } from "./errors.ts";
import type { Address, Api, RequestOf, ResponseOf } from "./messages.ts";
import { type Security, SecurityMismatch } from "./security.ts";

const AUTHENTICATORS = { plain, "scram-sha-256": scram256, "scram-sha-512": scram512 };
/** A broker disconnects once a SASL session has expired. The rest of the session is left for requests in flight. */
const SESSION_SHARE_USED = 0.8;

interface Login {
  readonly address: Address;
  readonly security: Security;
  readonly log: Logger;
  /** Aborts when the connection closes. */
  readonly signal: AbortSignal;
  readonly exchange: <Name extends Api>(api: Name, request: RequestOf<Name>) => Promise<ResponseOf<Name>>;
}

/**
 * Logs in on a new connection, if SASL is configured, and resolves with the time until which it may be used, by
 * `performance.now`. Reauthenticating would have to wait for the requests in flight, so a new connection is used instead.
 */
export async function logIn({ address, security, log, exchange }: Login): Promise<number> {
  const { sasl } = security;
  if (!sasl) return Infinity;
  const setting = `${security.section}.sasl`;
  const mechanism = sasl.mechanism.toUpperCase();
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
  let refusal: SecurityMismatch | undefined;
  const authenticator = AUTHENTICATORS[sasl.mechanism](sasl)({
    ...address,
    logger: loggerFor(log),
    saslAuthenticate: async ({ request, response }) => {
      const sentAt = performance.now();
      const answer = await exchange("SaslAuthenticate", { authBytes: await request.encode() });
      if (answer.errorCode === ERRORS.SASL_AUTHENTICATION_FAILED)
        refusal = new SecurityMismatch(`it refuses the username or password in ${setting} (${mechanism})`);
      check(answer.errorCode);
      const sessionMs = Number(answer.sessionLifetimeMs);
      if (sessionMs > 0) usableUntil = sentAt + SESSION_SHARE_USED * sessionMs;
      return response.parse(await response.decode(answer.authBytes));
    },
  });
  // kafkajs replaces whatever is thrown at it with an error of its own.
  await authenticator.authenticate().catch((error: unknown) => {
    throw refusal ?? error;
  });
  return usableUntil;
}

function loggerFor(log: Logger): object {
  const debug = (message: string, fields: object): void => log.debug({ kafkajs: fields }, message);
  return { error: debug, warn: debug, info: debug, debug: (): void => {} };
}
