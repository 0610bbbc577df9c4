import { resolve } from "node:path";
import { type Format, messageOf } from "@sketchd/core";
import { chooseMessage, readProto } from "@sketchd/formats";
import type { SourceSettings } from "./schema.ts";
import { SettingError, type SettingPath } from "./setting-error.ts";

/** Checks that a source's settings fit its format. `folder` is the configuration file's folder. */
export function defineFormat(settings: SourceSettings, at: SettingPath, folder: string): Format {
  const { topic, format: name, registry, unreadableSchemas, proto, message } = settings;
  const refuse = (setting: string, problem: string): never => {
    throw new SettingError([...at, setting], problem);
  };
  if (proto !== undefined && name !== "protobuf") refuse("proto", "needs format: protobuf");
  if (message !== undefined && proto === undefined) refuse("message", "needs proto, the file that it is in");
  if (unreadableSchemas !== undefined && registry === undefined)
    refuse("unreadableSchemas", "needs registry");
  if (name === "json" || name === "text") {
    const framing = name === "json" ? "; framed JSON is read without one" : "";
    if (registry !== undefined) refuse("registry", `needs format: avro or protobuf${framing}`);
    return { name };
  }

  if (!topic) refuse("format", `is ${name}, which needs a topic; posted events are JSON or CSV`);
  if (registry !== undefined) {
    if (proto !== undefined)
      refuse("proto", "can't stand beside registry: framed records name their own schema");
    return { name, registry: registryUrl(registry, [...at, "registry"]), unreadableSchemas };
  }
  if (proto === undefined) {
    const file = name === "protobuf" ? ", or proto, the path of a .proto file" : "";
    return refuse("format", `is ${name}, which needs registry, the URL of a Schema Registry${file}`);
  }

  const path = resolve(folder, proto);
  let messages;
  try {
    messages = readProto(path);
  } catch (error) {
    return refuse("proto", `can't be used: ${messageOf(error)}`);
  }
  try {
    chooseMessage(messages, message);
  } catch (error) {
    refuse("message", messageOf(error));
  }
  return { name, proto: path, message };
}

/** The registry's URL, with the credentials in it. No error message may quote the setting. */
function registryUrl(setting: NonNullable<SourceSettings["registry"]>, at: SettingPath): string {
  const text = typeof setting === "string" ? setting : setting.url;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  // A slash in a password would make part of it the host, and the rest a path, both of which are logged.
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash || url.pathname.includes("@")) {
    const credentials = "percent-encode any credentials in it, or write { url, user, password }";
    throw new SettingError(at, `must be one http or https URL with no query; ${credentials}`);
  }
  if (typeof setting === "object") {
    if (url.username || url.password) throw new SettingError([...at, "url"], "has credentials of its own");
    url.username = encodeURIComponent(setting.user);
    url.password = encodeURIComponent(setting.password);
  }
  return url.href;
}
