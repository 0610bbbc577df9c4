import { readFile } from "node:fs/promises";
import { dirname } from "node:path";
import {
  COMPARISONS,
  type DedupeDefinition,
  type Layout,
  messageOf,
  type OutputDefinition,
  type SketchDefinition,
  SketchdError,
  type SourceDefinition,
  topicMatcher,
} from "@sketchd/core";
import { type Document, isNode, isPair, isScalar, LineCounter, parseDocument, Scalar, visit } from "yaml";
import type { Certificates } from "../secrets/certificates.ts";
import { defineDedupe, defineSketch, SourceScope } from "./definitions.ts";
import { defineOutput } from "./outputs.ts";
import * as schema from "./schema.ts";
import { readPemFiles, readSasl, resolveAuth, type Secured } from "./security.ts";
import { parseSetting, SettingError, type SettingPath } from "./setting-error.ts";

export interface Config {
  readonly layout: Layout;
  /** Unset in standalone mode. */
  readonly kafka: Secured<schema.KafkaEntry> | undefined;
  readonly peers: ReadonlyMap<string, Secured<schema.ClusterEntry>>;
  readonly auth: schema.AuthSettings | undefined;
  readonly tls: Certificates | undefined;
  readonly sources: readonly SourceDefinition[];
  readonly sketches: readonly SketchDefinition[];
  readonly dedupes: readonly DedupeDefinition[];
  readonly outputs: readonly OutputDefinition[];
}

/** Applies rules that this package can't know, and throws a `SettingError`. */
type Check = (config: Config) => void;

export async function loadConfig(file: string, check?: Check): Promise<Config> {
  const text = await readFile(file, "utf8").catch((cause: unknown) => {
    throw new SketchdError("bad_config", `cannot read the configuration: ${messageOf(cause)}`, { cause });
  });
  return parseConfig(text, file, process.env, check);
}

/** Throws a one-line error that names the file, the line and the problem. */
export function parseConfig(
  text: string,
  file: string,
  env: NodeJS.ProcessEnv = process.env,
  check?: Check,
): Config {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true });
  const refuse = (offset: number, problem: string): never => {
    throw new SketchdError("bad_config", `${file}:${lineCounter.linePos(offset).line}: ${problem}`);
  };

  for (const { pos, message } of document.errors) refuse(pos[0], `not valid YAML: ${message}`);
  visit(document, {
    Scalar(_key, scalar, ancestors) {
      keepDigits(scalar, ancestors);
      const offset = scalar.range?.[0] ?? 0;
      const unset = (name: string): never =>
        refuse(offset, `\${${name}} is not set; set that environment variable`);
      substitute(scalar, (name) => env[name] ?? unset(name));
    },
  });

  let raw: unknown;
  try {
    raw = document.toJS();
  } catch (error) {
    // Leave out the name of an unresolved alias: it may be a password that starts with a star.
    const [problem] = messageOf(error).split(": ");
    throw new SketchdError("bad_config", `${file}: not valid YAML: ${problem}`);
  }
  try {
    const config = define(raw ?? {}, dirname(file));
    check?.(config);
    return config;
  } catch (error) {
    if (!(error instanceof SettingError)) throw error;
    return refuse(offsetOf(document, error.path), `${error.path.join(".") || "the file"} ${error.message}`);
  }
}

function define(raw: unknown, folder: string): Config {
  const settings = parseSetting(schema.file, raw, []);
  const { region, kafka, peers, auth, tls, sources, sketches, dedupe, outputs } = settings;
  for (const [section, entries] of Object.entries({ peers, dedupe })) {
    if (!kafka && Object.keys(entries).length > 0) throw new SettingError([section], "needs a kafka section");
  }
  if (Object.hasOwn(peers, region)) {
    throw new SettingError(["peers", region], "has the name of this region; give each region its own");
  }
  for (const [name, { deadLetter }] of Object.entries(sources)) {
    if (
      deadLetter &&
      Object.values(sources).some((each) => each.deadLetter && topicMatcher(each.topic ?? [])(deadLetter))
    ) {
      const problem = "must not be read by a source with a deadLetter: rejects could go round";
      throw new SettingError(["sources", name, "deadLetter"], problem);
    }
  }
  const secured = <Entry extends schema.ClusterEntry>(cluster: Entry, at: SettingPath): Secured<Entry> => ({
    ...cluster,
    ssl: cluster.ssl && readPemFiles(cluster.ssl, folder, [...at, "ssl"]),
    sasl: readSasl(cluster, folder, [...at, "sasl"]),
  });
  const layout = { region, peers: Object.keys(peers), shards: kafka?.shards ?? 1 };
  const scopes = new Map(
    Object.entries(sources).map(([name, source]) => [name, new SourceScope(name, source, folder)]),
  );
  const config = {
    layout,
    kafka: kafka && secured(kafka, ["kafka"]),
    peers: new Map(Object.entries(peers).map(([name, peer]) => [name, secured(peer, ["peers", name])])),
    auth: auth && resolveAuth(auth, folder),
    tls: tls && readPemFiles(tls, folder, ["tls"]),
    sources: Array.from(scopes.values(), ({ source }) => source),
    sketches: Object.entries(sketches).map(([name, sketch]) => defineSketch(name, sketch, scopes)),
    dedupes: Object.entries(dedupe).map(([name, stage]) => defineDedupe(name, stage, scopes, layout)),
  };
  return {
    ...config,
    outputs: Object.entries(outputs).map(([name, output]) => defineOutput(name, output, config)),
  };
}

/** YAML would read the postcode 01234 as 1234, and round a 64-bit id: `where` would then match other events. */
function keepDigits(scalar: Scalar, ancestors: readonly unknown[]): void {
  const { value, source = "" } = scalar;
  if (typeof value !== "number" || String(value) === source) return;
  if (/^-?\d+$/.test(source) || (isBound(ancestors) && /^[\d.e+-]+$/i.test(source))) scalar.value = source;
}

/** A bound keeps the digits of its fraction too. Its path is sketches.NAME.where.FIELD.gt, perhaps with `not`s. */
function isBound(ancestors: readonly unknown[]): boolean {
  const keys = ancestors.filter(isPair).map(({ key }) => (isScalar(key) ? key.source : undefined));
  const path = keys.filter((key) => key !== "<<");
  return path[2] === "where" && path.length > 4 && COMPARISONS.some((name) => name === path.at(-1));
}

/** Expands ${NAME} in a value. This runs after parsing, so that no variable can change the file's structure. */
function substitute(scalar: Scalar, valueOf: (name: string) => string): void {
  if (typeof scalar.value !== "string" || !scalar.value.includes("${")) return;
  const text = scalar.value.replace(/\$\{(\w+)\}/g, (_match, name: string) => valueOf(name));
  scalar.value = scalar.type === Scalar.PLAIN && String(Number(text)) === text ? Number(text) : text;
}

/** The offset in the text of the setting or, if it is missing, of its nearest ancestor that is present. */
function offsetOf(document: Document, at: SettingPath): number {
  for (let depth = at.length; depth > 0; depth--) {
    const node: unknown = document.getIn(at.slice(0, depth), true);
    if (isNode(node) && node.range) return node.range[0];
  }
  return 0;
}
