import { type Field, type Path, type Sketch, sketchType, type SourceDefinition } from "@sketchd/core";

function pathOf(text: string): Path {
  if (text === "$key") return { in: "key" };
  if (text === "$value") return { in: "value" };
  if (text.startsWith("$headers.")) return { in: "header", name: text.slice("$headers.".length) };
  return { in: "body", names: text.split(".") };
}

export function field(...paths: string[]): Field {
  return { name: paths.join("|"), paths: paths.map(pathOf) };
}

export function sourceOf(time?: string): SourceDefinition {
  return {
    name: "clicks",
    topic: "clicks",
    time: time === undefined ? undefined : field(time),
    format: { name: "json" },
    deadLetter: undefined,
  };
}

/** A sketch of the key `id`, with its type's default settings, unless `changes` says otherwise. */
export function sketchOf(typeName: string, changes: Partial<Sketch> = {}): Sketch {
  const type = sketchType(typeName);
  const { name = typeName } = changes;
  return {
    id: `id-of-${name}`,
    name,
    source: sourceOf(),
    type,
    settings: type.settings.parse({ key: "id" }),
    key: [field("id")],
    by: [],
    where: [],
    windowMs: undefined,
    retainMs: undefined,
    ...changes,
  };
}
