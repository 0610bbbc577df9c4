import { resolveWithoutMissingExtensions } from "@sketchd/proto";
import protobuf from "protobufjs";
import { builtInProto } from "./built-in.ts";
import { simplify } from "./simplify.ts";

/**
 * Parses a .proto file, and returns its own top-level messages in order. A missing import is an error only if a field
 * needs it, since many imports declare nothing but options.
 */
export function parseProto(text: string, imported: (name: string) => string | undefined): protobuf.Type[] {
  const root = new protobuf.Root();
  const wanted = new Set<string>();
  const parse = (source: string): string | undefined => {
    const parsed = protobuf.parse(simplify(source), root, { keepCase: true });
    for (const name of [...(parsed.imports ?? []), ...(parsed.weakImports ?? [])]) wanted.add(name);
    return parsed.package;
  };

  const packageName = parse(text);
  const messages = messagesIn(packageName ? root.define(packageName) : root);
  const missing: string[] = [];
  for (const name of wanted) {
    const common = name.startsWith("google/protobuf/") ? protobuf.common.get(name) : null;
    const source = common ? undefined : (imported(name) ?? builtInProto(name));
    if (common?.nested) root.addJSON(common.nested);
    else if (source !== undefined) parse(source);
    else missing.push(name);
  }
  qualifyTypeNames(root);
  try {
    // Extensions of missing messages only declare options.
    resolveWithoutMissingExtensions(root);
  } catch (cause) {
    if (missing.length === 0 || !(cause instanceof Error)) throw cause;
    throw new Error(`${cause.message}; these imports were not found: ${missing.join(", ")}`, { cause });
  }
  return messages;
}

/**
 * Resolves type names by Protobuf's rule, from the innermost scope outwards. protobufjs also searches inside each
 * scope's messages, so it can take `Other.Status` for the package's own `Status`.
 */
function qualifyTypeNames(namespace: protobuf.NamespaceBase): void {
  for (const field of namespace instanceof protobuf.Type ? namespace.fieldsArray : []) {
    if (Object.hasOwn(protobuf.types.basic, field.type)) continue;
    let found: protobuf.ReflectionObject | undefined;
    for (let scope = (field.declaringField ?? field).parent; scope && !found; scope = scope.parent)
      found = typeAt(scope, field.type.split("."));
    if (found) field.type = found.fullName;
  }
  for (const each of namespace.nestedArray) if (each instanceof protobuf.Namespace) qualifyTypeNames(each);
}

function typeAt(
  scope: unknown,
  [name, ...rest]: readonly string[],
): protobuf.Type | protobuf.Enum | undefined {
  if (name !== undefined)
    return scope instanceof protobuf.Namespace ? typeAt(scope.get(name), rest) : undefined;
  return scope instanceof protobuf.Type || scope instanceof protobuf.Enum ? scope : undefined;
}

export function messagesIn(parent: protobuf.NamespaceBase): protobuf.Type[] {
  return parent.nestedArray.filter((each) => each instanceof protobuf.Type);
}
