import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { messageOf } from "@sketchd/core";
import { isLoopback } from "../access-control.ts";
import { Certificates } from "../secrets/certificates.ts";
import {
  type AuthSettings,
  type ClusterEntry,
  type PemFiles,
  sasl as kinds,
  type SaslSettings,
  TOKEN_TWICE,
} from "./schema.ts";
import { parseSetting, SettingError, type SettingPath } from "./setting-error.ts";

const OR_ALLOW = "or set sasl.allowPlaintext to true";

/** A cluster's settings, once its files have been read. */
export type Secured<Entry> = Omit<Entry, "ssl" | "sasl"> & {
  ssl: Certificates | undefined;
  sasl: SaslSettings | undefined;
};

/** Makes the files' paths absolute. They are read when a server starts, since that depends on its roles. */
export function resolveAuth(auth: AuthSettings, folder: string): AuthSettings {
  const settings = Object.entries(auth).map(([name, entries]) => {
    const resolved = entries.map((entry) =>
      typeof entry === "string" ? entry : { file: resolve(folder, entry.file) },
    );
    return [name, resolved] as const;
  });
  const given = settings.flatMap(([, entries]) => [
    ...new Set(entries.map((entry) => JSON.stringify(entry))),
  ]);
  if (new Set(given).size < given.length) throw new SettingError(["auth"], TOKEN_TWICE);
  return Object.fromEntries(settings);
}

/** The paths are relative to the configuration file's folder. */
export function readPemFiles(paths: PemFiles, folder: string, at: SettingPath): Certificates {
  if (!paths.cert !== !paths.key) throw new SettingError(at, "needs both cert and key, or neither");
  const resolved: PemFiles = {};
  const read = (name: keyof PemFiles): string | undefined => {
    const path = paths[name];
    // The error must not quote the setting, which may be the private key itself.
    if (path?.includes("-----BEGIN"))
      throw new SettingError([...at, name], "must be the path of a file, not its contents");
    // An empty variable leaves out a client certificate. It must not widen the trust in servers.
    if (path === undefined || (path === "" && name !== "ca")) return undefined;
    resolved[name] = resolve(folder, path);
    try {
      return readFileSync(resolved[name], "utf8");
    } catch (error) {
      throw new SettingError([...at, name], `cannot be read: ${(error as NodeJS.ErrnoException).code}`);
    }
  };
  const pems = { ca: read("ca"), cert: read("cert"), key: read("key") };
  try {
    return new Certificates(at.join("."), resolved, pems);
  } catch (error) {
    throw new SettingError(at, messageOf(error));
  }
}

/** Parses a cluster's `sasl`, which is at `at`. A token file is not read here, since each login reads it. */
export function readSasl(
  { sasl, ssl, brokers }: ClusterEntry,
  folder: string,
  at: SettingPath,
): SaslSettings | undefined {
  if (!sasl) return undefined;
  if (sasl.mechanism !== "oauthbearer" && sasl.mechanism !== "aws-iam")
    return parseSetting(kinds.password, sasl, at);

  const isExposed = !ssl && !brokers.every((broker) => isLocal(broker.replace(/:\d+$/, "")));
  if (sasl.mechanism === "aws-iam") {
    if (isExposed)
      throw new SettingError(at, "needs ssl beside it, since MSK takes IAM logins only over TLS");
    return parseSetting(kinds.awsIam, sasl, at);
  }

  if ("tokenUrl" in sasl === "tokenFile" in sasl)
    throw new SettingError(at, "needs either tokenUrl, with clientId and clientSecret, or tokenFile");
  const oauth = parseSetting("tokenUrl" in sasl ? kinds.tokenUrl : kinds.tokenFile, sasl, at);
  if (isExposed && !oauth.allowPlaintext)
    throw new SettingError(at, `would send tokens unencrypted; set ssl beside it, ${OR_ALLOW}`);
  if ("tokenFile" in oauth) return { ...oauth, tokenFile: resolve(folder, oauth.tokenFile) };
  checkTokenUrl(oauth.tokenUrl, oauth.allowPlaintext === true, [...at, "tokenUrl"]);
  return oauth;
}

function checkTokenUrl(text: string, allowsPlaintext: boolean, at: SettingPath): void {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !["http:", "https:"].includes(url.protocol)) throw new SettingError(at, "must be an https URL");
  if (url.username || url.password)
    throw new SettingError(at, "has credentials; give them as clientId and clientSecret");
  if (url.protocol === "http:" && !isLocal(url.hostname) && !allowsPlaintext)
    throw new SettingError(at, `would get the client secret unencrypted; use https, ${OR_ALLOW}`);
}

function isLocal(host: string): boolean {
  return isLoopback(host.replace(/^\[(.*)\]$/, "$1"));
}
