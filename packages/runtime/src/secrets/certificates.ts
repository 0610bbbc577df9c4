import { createPrivateKey, X509Certificate } from "node:crypto";
import { createSecureContext } from "node:tls";
import { type Logger, messageOf } from "@sketchd/core";
import type { PemFiles } from "../config/schema.ts";
import { SecretFiles } from "./secret-files.ts";

const NAMES = ["ca", "cert", "key"] as const;

/** The last good contents of a `tls` or `ssl` section's PEM files. */
export class Certificates {
  readonly #files: SecretFiles;
  readonly #listeners: (() => void)[] = [];
  #pems: PemFiles;

  /** Throws if `pems`, which were read from `paths`, can't be used. */
  constructor(setting: string, paths: PemFiles, pems: PemFiles) {
    this.#pems = checked(pems);
    const names = NAMES.filter((name) => paths[name]);
    const pick = (from: PemFiles): string[] => names.map((name) => from[name]!);
    this.#files = new SecretFiles(setting, pick(paths), pick(pems), (texts) => {
      const cut = texts.findIndex(endsInsideBlock);
      if (cut >= 0) throw new Error(`has a half-written ${names[cut]}`);
      this.#pems = checked(Object.fromEntries(names.map((name, index) => [name, texts[index]])));
    });
  }

  get ca(): string | undefined {
    return this.#pems.ca;
  }

  get cert(): string | undefined {
    return this.#pems.cert;
  }

  get key(): string | undefined {
    return this.#pems.key;
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  async reload(log: Logger): Promise<void> {
    if (await this.#files.reload(log)) for (const listener of this.#listeners) listener();
  }
}

/** OpenSSL would take the start of a bundle of authorities, and then distrust the rest. */
function endsInsideBlock(pem: string): boolean {
  return /^-/m.test(pem.split(/-----END [^-]+-----/).at(-1)!);
}

function checked(pems: PemFiles): PemFiles {
  const { ca, cert, key } = pems;
  try {
    // createSecureContext accepts any text as a CA, an empty certificate, and a key of another algorithm.
    if (ca !== undefined) new X509Certificate(ca);
    createSecureContext(pems);
    if (cert !== undefined && !new X509Certificate(cert).checkPrivateKey(createPrivateKey(key!)))
      throw new Error("the key is not the certificate's");
  } catch (cause) {
    throw new Error(`needs certificates and a matching, unencrypted key in PEM: ${messageOf(cause)}`, {
      cause,
    });
  }
  return pems;
}
