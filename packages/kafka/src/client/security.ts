// TLS and SASL settings for one cluster, and the diagnosis of connection failures that wrong settings cause.
import { connect, isIP, isIPv4, type OnReadOpts, type Socket } from "node:net";
import { connect as connectTls, createSecureContext, type SecureContext, TLSSocket } from "node:tls";
import { type Logger, messageOf } from "@sketchd/core";
import { awsSigner } from "./aws-iam.ts";
import type { Address } from "./messages.ts";
import { tokenEndpoint, tokenFile } from "./oauth.ts";
import { type Sasl, SecurityMismatch, type TokenSasl } from "./sasl.ts";
import { RenewedTokens, type Tokens } from "./tokens.ts";

export interface SecuritySettings {
  /** PEM contents, which may change between connections. With no `ca`, Node's own certificate authorities are trusted. */
  readonly ssl?: Readonly<Partial<Record<"ca" | "cert" | "key", string | Buffer>>> | undefined;
  readonly sasl?: Sasl | undefined;
}

const TLS_ALERT = Buffer.from([0x15, 0x03]);
const HANG_UPS = ["ECONNRESET", "EPIPE"];

export class Security {
  /** Where the settings are in the configuration: `kafka`, or `peers.NAME`. */
  readonly section: string;
  readonly sasl: Sasl | undefined;
  readonly #tls: (() => SecureContext) | undefined;
  readonly #tokens: Tokens | undefined;

  /** Tokens are renewed until `closed` aborts. */
  constructor({ ssl, sasl }: SecuritySettings, section: string, log: Logger, closed: AbortSignal) {
    this.section = section;
    this.sasl = sasl;
    this.#tls = ssl && currentContext(ssl);
    if (sasl && !("password" in sasl)) this.#tokens = tokensOf(sasl, `${section}.sasl`, log, closed);
  }

  /** The configuration's check for TLS sees only the seeds, and those may advertise any other host. */
  tokensFor({ host }: Address): Tokens {
    const isLoopback = /^(localhost|::1)$/i.test(host) || (isIPv4(host) && host.startsWith("127."));
    const allowsPlaintext = this.sasl?.mechanism === "oauthbearer" && this.sasl.allowPlaintext;
    if (this.#tls || isLoopback || allowsPlaintext) return this.#tokens!;
    throw new SecurityMismatch(`the token would go to it unencrypted; set ${this.section}.ssl`);
  }

  open({ host, port }: Address, onread: OnReadOpts, onConnect: () => void): Socket {
    if (!this.#tls) return connect({ host, port, onread, noDelay: true }, onConnect);
    // SNI takes names only. An address is still checked against the certificate.
    const servername = isIP(host) ? undefined : host;
    const options = { host, port, servername, onread, secureContext: this.#tls(), rejectUnauthorized: true };
    return connectTls(options, onConnect).setNoDelay();
  }

  /** A TLS port answers plain text with an alert, which would pass for the start of a huge response. */
  checkFirstBytes(bytes: Buffer): SecurityMismatch | undefined {
    if (this.#tls || !bytes.subarray(0, TLS_ALERT.length).equals(TLS_ALERT)) return undefined;
    return new SecurityMismatch(`the port speaks TLS; set ${this.section}.ssl`);
  }

  /** Explains why a socket ended or failed before any response. Undefined if the settings can't be the cause. */
  explain(socket: Socket, error?: NodeJS.ErrnoException): Error | undefined {
    const { section } = this;
    const code = error?.code ?? "";
    if (code === "ERR_TLS_CERT_ALTNAME_INVALID")
      return new SecurityMismatch(`its certificate is for another host (${messageOf(error).trim()})`);
    if (socket instanceof TLSSocket && socket.authorizationError) {
      const fix = `${section}.ssl.ca names the authority to trust`;
      return new SecurityMismatch(`its certificate is not trusted (${messageOf(error)}); ${fix}`);
    }
    if (/^ERR_SSL_.*ALERT.*(CERTIFICATE|UNKNOWN_CA)/.test(code)) {
      const fix = `set ${section}.ssl.cert and key`;
      return new SecurityMismatch(`it wants a client certificate that it trusts (${code}); ${fix}`);
    }
    if (error && !HANG_UPS.includes(code)) return undefined;

    // A stopping broker also hangs up, and so does a proxy with no broker behind it, so these are not mismatches.
    if (socket instanceof TLSSocket && !socket.authorized)
      return new Error(`it hung up during the TLS handshake; if the port has no TLS, remove ${section}.ssl`);
    const wanted = [
      ...(this.sasl ? [] : [`SASL, set ${section}.sasl`]),
      this.#tls ? `a client certificate, check ${section}.ssl.cert` : `TLS, set ${section}.ssl`,
    ];
    return new Error(`it hung up without answering; if the port needs ${wanted.join("; if ")}`);
  }
}

/** Parsing a bundle of authorities is slow, so the context is rebuilt only when the contents have changed. */
function currentContext(ssl: NonNullable<SecuritySettings["ssl"]>): () => SecureContext {
  let last: (typeof ssl & { context: SecureContext }) | undefined;
  return () => {
    const { ca, cert, key } = ssl;
    if (!last || last.ca !== ca || last.cert !== cert || last.key !== key)
      last = { ca, cert, key, context: createSecureContext({ ca, cert, key }) };
    return last.context;
  };
}

function tokensOf(sasl: TokenSasl, setting: string, log: Logger, closed: AbortSignal): Tokens {
  if (sasl.mechanism === "aws-iam") {
    const name = `${setting} (aws-iam)`;
    return new RenewedTokens(name, awsSigner(sasl.region, name), log, closed);
  }
  if ("tokenFile" in sasl) return tokenFile(sasl.tokenFile, `${setting}.tokenFile`);
  return new RenewedTokens(`${setting}.tokenUrl`, tokenEndpoint(sasl, setting), log, closed);
}
