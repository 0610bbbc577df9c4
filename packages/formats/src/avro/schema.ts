import type { Schema, Type } from "avsc";

/** The attributes of a type that give its logical type. */
export interface Logical {
  readonly logicalType?: unknown;
  readonly scale?: unknown;
}

export interface AvroSchema {
  readonly type: Type;
  readonly logical: ReadonlyMap<Type, Logical>;
}

/** `references` are the schemas that define the names which this one uses, with dependencies first. */
export async function parseAvro(text: string, references: Iterable<string>): Promise<AvroSchema> {
  const { default: avro } = await import("avsc");
  const logical = new Map<Type, Logical>();
  const registry = Object.create(null) as Record<string, Type>;
  const plain = new WeakSet<object>();

  const typeHook = (schema: Schema, options: object): Type | undefined => {
    if (typeof schema !== "object" || Array.isArray(schema) || plain.has(schema)) return undefined;
    // Defaults are dropped: reading with the writer's schema needs none, and avsc refuses some that a registry accepts.
    const copy: Record<string, unknown> = { ...schema, default: undefined };
    const fields = copy.fields as Record<string, unknown>[] | undefined;
    copy.fields = fields?.map(({ name, type }) => ({ name, type }));
    plain.add(copy);
    const type = avro.Type.forSchema(copy as unknown as Schema, options);
    logical.set(type, copy);
    return type;
  };
  const parse = (json: string): Type =>
    avro.Type.forSchema(JSON.parse(json) as Schema, { registry, typeHook, wrapUnions: true });

  for (const reference of references) parse(reference);
  return { type: parse(text), logical };
}
