// TLS and SASL settings for one cluster, and the diagnosis of connection failures that wrong settings cause.
import { connect, isIP, type OnReadOpts, type Socket } from "node:net";
import { connect as connectTls, createSecureContext, type SecureContext, TLSSocket } from "node:tls";
import { messageOf } from "@sketchd/core";
import { BrokerMismatch } from "./errors.ts";
import type { Address } from "./messages.ts";

export interface Sasl {
  readonly mechanism: "plain" | "scram-sha-256" | "scram-sha-512";
  readonly username: string;
  readonly password: string;
}

export interface SecuritySettings {
  /** PEM contents. With no `ca`, Node's own certificate authorities are trusted. */
  readonly ssl?: Readonly<Partial<Record<"ca" | "cert" | "key", string | Buffer>>> | undefined;
  readonly sasl?: Sasl | undefined;
}

/** The security settings don't match the broker's. */
export class SecurityMismatch extends BrokerMismatch {}

const TLS_ALERT = Buffer.from([0x15, 0x03]);
const HANG_UPS = ["ECONNRESET", "EPIPE"];

export class Security {
  /** Where the settings are in the configuration: `kafka`, or `peers.NAME`. */
  readonly section: string;
  readonly sasl: Sasl | undefined;
  readonly #tls: SecureContext | undefined;

  constructor({ ssl, sasl }: SecuritySettings, section: string) {
    this.section = section;
    this.sasl = sasl;
    this.#tls = ssl && createSecureContext(ssl);
  }

  open({ host, port }: Address, onread: OnReadOpts, onConnect: () => void): Socket {
    if (!this.#tls) return connect({ host, port, onread, noDelay: true }, onConnect);
    // SNI takes names only. An address is still checked against the certificate.
    const servername = isIP(host) ? undefined : host;
    const options = { host, port, servername, onread, secureContext: this.#tls, rejectUnauthorized: true };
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
