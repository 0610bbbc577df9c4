import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { createSecureContext } from "node:tls";
import { messageOf } from "@sketchd/core";
import type { AuthSettings, PemFiles } from "./schema.ts";
import { type Place, SettingError } from "./setting-error.ts";

export function checkAuth({ readToken, writeToken, clusterToken }: AuthSettings, isOnKafka: boolean): void {
  const given = [readToken, writeToken, clusterToken].filter((token) => token !== undefined);
  if (!readToken && !writeToken) throw new SettingError(["auth"], "needs readToken, writeToken or both");
  if (isOnKafka && !clusterToken)
    throw new SettingError(["auth"], "needs clusterToken, with which query processes ask mergers");
  if (new Set(given).size < given.length)
    throw new SettingError(["auth"], "has one token twice; each gives other rights, so they must differ");
}

/** The files' contents in place of their paths, which count from the configuration's folder. */
export function readPemFiles(paths: PemFiles, folder: string, place: Place): PemFiles {
  if (!paths.cert !== !paths.key) throw new SettingError(place, "needs both cert and key, or neither");
  const read = (name: keyof PemFiles): string | undefined => {
    const path = paths[name];
    // Not echoed in the error below: it would be the key itself.
    if (path?.includes("-----BEGIN"))
      throw new SettingError([...place, name], "must be the path of a file, not its contents");
    try {
      return path && readFileSync(resolve(folder, path), "utf8");
    } catch (error) {
      throw new SettingError([...place, name], `cannot be read: ${(error as NodeJS.ErrnoException).code}`);
    }
  };
  const pems = { ca: read("ca"), cert: read("cert"), key: read("key") };
  try {
    // A context takes any text for a CA, and then trusts nothing.
    if (pems.ca !== undefined) new X509Certificate(pems.ca);
    createSecureContext(pems);
  } catch (error) {
    throw new SettingError(
      place,
      `needs certificates and a matching, unencrypted key in PEM: ${messageOf(error)}`,
    );
  }
  return pems;
}
