import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type protobuf from "protobufjs";
import { messagesIn, parseProto } from "./schema.ts";

/** Reads a .proto file, and returns its top-level messages. */
export function readProto(path: string): protobuf.Type[] {
  return parseProto(readFileSync(path, "utf8"), (name) => {
    // Import paths are relative to the root of a source tree, which is the file's folder or one above it.
    for (let folder = dirname(path); ; folder = dirname(folder)) {
      if (existsSync(join(folder, name))) return readFileSync(join(folder, name), "utf8");
      if (folder === dirname(folder)) return undefined;
    }
  });
}

/** Finds a message by name, with or without its package. The default is the only message that no other contains. */
export function chooseMessage(messages: protobuf.Type[], name: string | undefined): protobuf.Type {
  const all = messages.flatMap(withNested);
  const isPart = (message: protobuf.Type): boolean =>
    all.some(
      (other) => other !== message && other.fieldsArray.some((field) => field.resolvedType === message),
    );
  const wholes = messages.length === 1 ? messages : messages.filter((message) => !isPart(message));
  const suffix = `.${name?.replace(/^\./, "")}`;
  const [chosen, ...others] = name ? all.filter(({ fullName }) => fullName.endsWith(suffix)) : wholes;
  if (chosen && others.length === 0) return chosen;
  const names = all.map(({ fullName }) => fullName.slice(1)).join(", ") || "none";
  throw new Error(`must name one of the file's messages; there are: ${names}`);
}

function withNested(message: protobuf.Type): protobuf.Type[] {
  return [message, ...messagesIn(message).flatMap(withNested)];
}
