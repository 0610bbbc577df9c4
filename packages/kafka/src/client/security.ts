// How the connections to one cluster are secured, and what their failures say about the settings.
import { connect, isIP, type OnReadOpts, type Socket } from "node:net";
import { connect as connectTls, createSecureContext, type SecureContext, TLSSocket } from "node:tls";
import { messageOf } from "@sketchd/core";
import type { Address } from "./messages.ts";

export interface Sasl {
  readonly mechanism: "plain" | "scram-sha-256" | "scram-sha-512";
  readonly username: string;
  readonly password: string;
}

export interface SecuritySettings {
  /** In PEM. With no `ca`, Node's own authorities are trusted. */
  readonly ssl?: Readonly<Partial<Record<"ca" | "cert" | "key", string | Buffer>>> | undefined;
  readonly sasl?: Sasl | undefined;
}

/** The settings and the broker disagree. That stops a start; a running process waits for someone to mend it. */
export class Mismatch extends Error {}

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
  checkFirstBytes(bytes: Buffer): Mismatch | undefined {
    if (this.#tls || !bytes.subarray(0, TLS_ALERT.length).equals(TLS_ALERT)) return undefined;
    return new Mismatch(`the port speaks TLS; set ${this.section}.ssl`);
  }

  /** For a socket that ended, or failed with `error`, before any answer. Unset if the settings play no part. */
  explain(socket: Socket, error?: NodeJS.ErrnoException): Error | undefined {
    const { section } = this;
    const code = error?.code ?? "";
    if (code === "ERR_TLS_CERT_ALTNAME_INVALID")
      return new Mismatch(`its certificate is for another host (${messageOf(error).trim()})`);
    if (socket instanceof TLSSocket && socket.authorizationError) {
      const fix = `${section}.ssl.ca names the authority to trust`;
      return new Mismatch(`its certificate is not trusted (${messageOf(error)}); ${fix}`);
    }
    if (/^ERR_SSL_.*ALERT.*(CERTIFICATE|UNKNOWN_CA)/.test(code)) {
      const fix = `set ${section}.ssl.cert and key`;
      return new Mismatch(`it wants a client certificate that it trusts (${code}); ${fix}`);
    }
    if (error && !HANG_UPS.includes(code)) return undefined;

    // A broker that is stopping does the same, and so does a proxy with none behind it: these are no Mismatch.
    if (socket instanceof TLSSocket && !socket.authorized)
      return new Error(`it hung up during the TLS handshake; if the port has no TLS, remove ${section}.ssl`);
    const wanted = [
      ...(this.sasl ? [] : [`SASL, set ${section}.sasl`]),
      this.#tls ? `a client certificate, check ${section}.ssl.cert` : `TLS, set ${section}.ssl`,
    ];
    return new Error(`it hung up without answering; if the port needs ${wanted.join("; if ")}`);
  }
}
