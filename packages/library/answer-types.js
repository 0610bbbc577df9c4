// Spells out the types that the server infers from its zod schemas. Users then need no zod, and their editors show the
// schemas' descriptions. tsc could infer the same, but would take several seconds of every build.
import { readFileSync } from "node:fs";
import { build } from "esbuild";

const SOURCE = "../../services/query/src/answers.ts";
const ALIAS = /^export type (\w+) = z\.output<typeof (\w+)>;$/gm;

function typeOf(schema, indent = "") {
  const { type, anyOf, properties, required = [], additionalProperties } = schema;
  if (anyOf) return anyOf.map((each) => typeOf(each, indent)).join(" | ");
  if (Array.isArray(type)) return type.map((each) => typeOf({ ...schema, type: each }, indent)).join(" | ");
  if ("const" in schema) return JSON.stringify(schema.const);
  if (schema.enum) return schema.enum.map((each) => JSON.stringify(each)).join(" | ");
  if (type === "integer") return "number";
  if (["string", "number", "boolean", "null"].includes(type)) return type;
  if (type === "array") return `${schema.readOnly ? "Readonly" : ""}Array<${typeOf(schema.items, indent)}>`;
  if (type === "object" && !properties) return `Record<string, ${typeOf(additionalProperties, indent)}>`;
  if (type === "object") {
    const inner = `${indent}  `;
    const fields = Object.entries(properties).map(([name, field]) => {
      const comment = field.description ? `${inner}/** ${field.description} */\n` : "";
      return `${comment}${inner}${name}${required.includes(name) ? "" : "?"}: ${typeOf(field, inner)};\n`;
    });
    return `{\n${fields.join("")}${indent}}`;
  }
  if (Object.keys(schema).every((keyword) => keyword === "description")) return "unknown";
  throw new Error(`can't write a type for ${JSON.stringify(schema)}`);
}

export async function answerTypes() {
  const source = readFileSync(SOURCE, "utf8");
  const aliases = [...source.matchAll(ALIAS)];
  if (aliases.length !== source.match(/^export (type|interface) /gm).length)
    throw new Error(`each type that ${SOURCE} exports must be the z.output of a schema`);
  // Some of the schemas are not exported, so the source is run with one more export.
  const list = aliases.map(([, name, schema]) => `${name}: z.toJSONSchema(${schema})`);
  const { outputFiles } = await build({
    stdin: { contents: `${source}\nexport default { ${list} };`, loader: "ts", resolveDir: `${SOURCE}/..` },
    bundle: true,
    format: "esm",
    write: false,
  });
  const { default: schemas } = await import(
    `data:text/javascript;base64,${Buffer.from(outputFiles[0].contents).toString("base64")}`
  );
  return Object.entries(schemas)
    .map(([name, schema]) => `export type ${name} = ${typeOf(schema)};\n`)
    .join("");
}
