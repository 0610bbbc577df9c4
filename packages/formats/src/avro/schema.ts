// Parses an Avro schema for reading, which needs only the layout of its values. Names, symbols and defaults are not
// validated: registries accept many that Avro's specification, and therefore avsc, refuses.

const PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"] as const;

/** The attributes of a type that give its logical type. */
export interface Logical {
  readonly logicalType?: unknown;
  readonly scale?: unknown;
}

export interface AvroRecord {
  readonly kind: "record";
  readonly fields: { readonly name: string; readonly type: AvroType }[];
}

export type AvroType =
  | AvroRecord
  | { readonly kind: (typeof PRIMITIVES)[number]; readonly logical: Logical }
  | { readonly kind: "fixed"; readonly size: number; readonly logical: Logical }
  | { readonly kind: "enum"; readonly symbols: readonly string[] }
  | { readonly kind: "union"; readonly branches: readonly AvroType[] }
  | { readonly kind: "array" | "map"; readonly of: AvroType }
  /** The use of a name, whose definition may come later. `resolve` throws if there is none. */
  | { readonly kind: "name"; readonly resolve: () => AvroType };

type Attributes = Record<string, unknown>;

/** `references` are the schemas that define the names which this one uses. */
export function parseAvro(text: string, references: Iterable<string>): AvroType {
  const named = new Map<string, AvroType>();
  for (const reference of references) parse(JSON.parse(reference), "");
  return parse(JSON.parse(text), "");

  function parse(schema: unknown, namespace: string): AvroType {
    if (typeof schema === "string") return byName(schema, namespace, {});
    if (Array.isArray(schema))
      return { kind: "union", branches: schema.map((each) => parse(each, namespace)) };
    const attributes = Object(schema) as Attributes;
    const { type, items, values, symbols, size, logicalType, scale } = attributes;
    switch (type) {
      case "array":
        return { kind: type, of: parse(items, namespace) };
      case "map":
        return { kind: type, of: parse(values, namespace) };
      case "record":
      case "error":
        return parseRecord(attributes, fullNameOf(attributes, namespace));
      case "enum":
        if (!Array.isArray(symbols)) throw new Error("an enum has no symbols");
        return define(fullNameOf(attributes, namespace), { kind: type, symbols: symbols.map(String) });
      case "fixed":
        if (typeof size !== "number" || size !== size >>> 0) throw new Error("a fixed has no valid size");
        return define(fullNameOf(attributes, namespace), {
          kind: type,
          size,
          logical: { logicalType, scale },
        });
      default:
        if (typeof type !== "string") throw new Error("a type is missing");
        return byName(type, namespace, { logicalType, scale });
    }
  }

  function parseRecord({ fields }: Attributes, fullName: string): AvroType {
    if (!Array.isArray(fields)) throw new Error(`record ${fullName} has no fields`);
    const namespace = fullName.slice(0, Math.max(fullName.lastIndexOf("."), 0));
    const record = define<AvroRecord>(fullName, { kind: "record", fields: [] });
    for (const { name, type } of fields.map((field) => Object(field) as Attributes)) {
      if (typeof name !== "string") throw new Error(`a field of ${fullName} has no name`);
      record.fields.push({ name, type: parse(type, namespace) });
    }
    return record;
  }

  function define<Type extends AvroType>(fullName: string, type: Type): Type {
    named.set(fullName, type);
    return type;
  }

  function byName(name: string, namespace: string, logical: Logical): AvroType {
    const primitive = PRIMITIVES.find((each) => each === name);
    if (primitive) return { kind: primitive, logical };
    // As in Avro's Java library, a short name may also mean a type that has no namespace.
    const find = (): AvroType | undefined => named.get(qualified(name, namespace)) ?? named.get(name);
    const resolve = (): AvroType => {
      const type = find();
      if (!type) throw new Error(`undefined type name: ${name}`);
      return type;
    };
    return find() ?? { kind: "name", resolve };
  }
}

function fullNameOf({ name, namespace }: Attributes, enclosing: string): string {
  if (typeof name !== "string") throw new Error("a record, enum or fixed has no name");
  return qualified(name, typeof namespace === "string" ? namespace : enclosing);
}

function qualified(name: string, namespace: string): string {
  return namespace && !name.includes(".") ? `${namespace}.${name}` : name.replace(/^\./, "");
}
