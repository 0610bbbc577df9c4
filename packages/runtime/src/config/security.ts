import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { createSecureContext } from "node:tls";
import { messageOf } from "@sketchd/core";
import type { AuthSettings, PemFiles } from "./schema.ts";
import { SettingError, type SettingPath } from "./setting-error.ts";

export function checkAuth({ readToken, writeToken, clusterToken }: AuthSettings, isOnKafka: boolean): void {
  const given = [readToken, writeToken, clusterToken].filter((token) => token !== undefined);
  if (!readToken && !writeToken) throw new SettingError(["auth"], "needs readToken, writeToken or both");
  if (isOnKafka && !clusterToken)
    throw new SettingError(["auth"], "needs clusterToken, with which query processes ask mergers");
  if (new Set(given).size < given.length)
    throw new SettingError(["auth"], "has one token twice; each gives other rights, so they must differ");
}

/** Returns the files' contents. Their paths are relative to the configuration file's folder. */
export function readPemFiles(paths: PemFiles, folder: string, at: SettingPath): PemFiles {
  if (!paths.cert !== !paths.key) throw new SettingError(at, "needs both cert and key, or neither");
  const read = (name: keyof PemFiles): string | undefined => {
    const path = paths[name];
    // The error must not quote the setting, which may be the private key itself.
    if (path?.includes("-----BEGIN"))
      throw new SettingError([...at, name], "must be the path of a file, not its contents");
    try {
      return path && readFileSync(resolve(folder, path), "utf8");
    } catch (error) {
      throw new SettingError([...at, name], `cannot be read: ${(error as NodeJS.ErrnoException).code}`);
    }
  };
  const pems = { ca: read("ca"), cert: read("cert"), key: read("key") };
  try {
    // createSecureContext accepts any text as a CA, and then trusts nothing, so parse the CA separately.
    if (pems.ca !== undefined) new X509Certificate(pems.ca);
    createSecureContext(pems);
  } catch (error) {
    throw new SettingError(
      at,
      `needs certificates and a matching, unencrypted key in PEM: ${messageOf(error)}`,
    );
  }
  return pems;
}
