import { unescape } from "node:querystring";
import { type SchemaId, SketchdError } from "@sketchd/core";
import type { Agent } from "undici";
import { z } from "zod";

const TIMEOUT_MS = 10_000;
const AGENT_OPTIONS = { headersTimeout: TIMEOUT_MS, bodyTimeout: TIMEOUT_MS, maxResponseSize: 16 * 2 ** 20 };
const REFERENCES_MAX = 1000;
const SUBJECT_NOT_FOUND = 40401;
const VERSION_NOT_FOUND = 40402;
const SCHEMA_NOT_FOUND = 40403;
/** The start of a subject that is not in the default context. */
const CONTEXT = /^:\.[^:]*:/;

const schemaResponse = z.object({
  schema: z.string(),
  subject: z.string().nullish(),
  schemaType: z.string().nullish(),
  references: z.array(z.object({ name: z.string(), subject: z.string(), version: z.int() })).nullish(),
});
const errorResponse = z.object({ error_code: z.int() });

export interface RegisteredSchema {
  /** AVRO, PROTOBUF or JSON. */
  readonly type: string;
  readonly text: string;
  /** The schemas that this one refers to, directly or not, by name. Dependencies come first. */
  readonly references: ReadonlyMap<string, string>;
  /** Set if the references are incomplete. */
  readonly problem: string | undefined;
}

type SchemaResponse = z.output<typeof schemaResponse>;

interface JsonResponse {
  readonly status: number;
  readonly body: unknown;
}

/** A client of Confluent's Schema Registry API. Every failure is `unavailable`, and quotes no request or response. */
export class RegistryClient {
  /** The registry's URL, without credentials. */
  readonly url: string;
  readonly #headers: Record<string, string> = {
    accept: "application/vnd.schemaregistry.v1+json, application/json",
  };
  #agent: Agent | undefined;

  constructor(url: string) {
    const { origin, pathname, username, password } = new URL(url);
    this.url = origin + pathname.replace(/\/+$/, "");
    if (username || password) {
      const credentials = Buffer.from(`${unescape(username)}:${unescape(password)}`);
      this.#headers.authorization = `Basic ${credentials.toString("base64")}`;
    }
  }

  /** Returns undefined only for the registry's own "schema not found" error, since any web server can answer 404. */
  async schema(id: SchemaId, topic: string, signal: AbortSignal): Promise<RegisteredSchema | undefined> {
    const response = await this.#find(id, topic, signal);
    if (notFoundCode(response) === SCHEMA_NOT_FOUND) return undefined;
    const schema = this.#parse(response, `schema ${id}`);

    const references = new Map<string, string>();
    const seen = new Set<string>();
    let problem: string | undefined;
    const follow = async (from: SchemaResponse): Promise<void> => {
      // A reference is in the context of the schema that has it, unless it names another.
      const [context = ""] = CONTEXT.exec(from.subject ?? "") ?? [];
      for (const { name, subject: named, version } of from.references ?? []) {
        if (seen.has(name)) continue;
        if (seen.add(name).size > REFERENCES_MAX) problem ??= `it has over ${REFERENCES_MAX} references`;
        if (problem) return;
        const subject = CONTEXT.test(named) ? named : context + named;
        // Old records may still need a version that was soft-deleted.
        const path = `/subjects/${encodeURIComponent(subject)}/versions/${version}?deleted=true`;
        const answer = await this.#get(path, signal);
        const code = notFoundCode(answer);
        if (code === SUBJECT_NOT_FOUND || code === VERSION_NOT_FOUND) {
          problem = `it refers to version ${version} of subject ${subject}, which is not in the registry`;
          return;
        }
        const referenced = this.#parse(answer, `a reference of schema ${id}`);
        await follow(referenced);
        references.set(name, referenced.schema);
      }
    };
    await follow(schema);
    return { type: schema.schemaType ?? "AVRO", text: schema.schema, references, problem };
  }

  /** Given the topic's subject, the registry looks for an id in every context that has that subject. */
  async #find(id: SchemaId, topic: string, signal: AbortSignal): Promise<JsonResponse> {
    if (typeof id === "string") return this.#get(`/schemas/guids/${id}`, signal);
    const path = `/schemas/ids/${id}`;
    const response = await this.#get(`${path}?subject=${encodeURIComponent(topic)}-value`, signal);
    // The producer may name its subjects after its records, and a URL that names a context then finds nothing.
    return response.status === 404 ? this.#get(path, signal) : response;
  }

  async #get(path: string, signal: AbortSignal): Promise<JsonResponse> {
    // undici takes several megabytes, which a process without a registry is spared.
    const undici = await import("undici");
    this.#agent ??= new undici.Agent(AGENT_OPTIONS);
    try {
      const options = { headers: this.#headers, dispatcher: this.#agent, signal };
      const { statusCode, body } = await undici.request(this.url + path, options);
      return { status: statusCode, body: jsonOf(await body.text()) };
    } catch (error) {
      const { code = "no connection" } = error as NodeJS.ErrnoException;
      throw this.#failure(`does not answer (${code})`);
    }
  }

  #parse({ status, body }: JsonResponse, what: string): SchemaResponse {
    const { data } = schemaResponse.safeParse(body);
    if (status === 200 && data) return data;
    if (status === 401 || status === 403) {
      const problem = this.#headers.authorization ? "refuses the credentials" : "wants a user and password";
      throw this.#failure(`${problem} (HTTP ${status})`);
    }
    const hint = status < 429 ? "; check its URL" : "";
    throw this.#failure(`answers HTTP ${status} without ${what}${hint}`);
  }

  #failure(problem: string): SketchdError {
    return new SketchdError("unavailable", `the schema registry at ${this.url} ${problem}`);
  }
}

function notFoundCode({ status, body }: JsonResponse): number | undefined {
  return status === 404 ? errorResponse.safeParse(body).data?.error_code : undefined;
}

function jsonOf(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
