import { unescape } from "node:querystring";
import { SketchdError } from "@sketchd/core";
import { Agent, request } from "undici";
import { z } from "zod";

const TIMEOUT_MS = 10_000;
const ANSWER_BYTES_MAX = 16 * 1024 * 1024;
const REFERENCES_MAX = 1000;
const SCHEMA_NOT_FOUND = 40403;

const stored = z.object({
  schema: z.string(),
  schemaType: z.string().nullish(),
  references: z.array(z.object({ name: z.string(), subject: z.string(), version: z.int() })).nullish(),
});
const refusal = z.object({ error_code: z.int() });

export interface RegisteredSchema {
  /** AVRO, PROTOBUF or JSON. */
  readonly type: string;
  readonly text: string;
  /** All that it refers to, directly or not, by name. Each comes after those that it needs. */
  readonly references: ReadonlyMap<string, string>;
}

interface Answer {
  readonly status: number;
  readonly body: unknown;
}

/** Reads from Confluent's Schema Registry API. Every failure is `unavailable`, and quotes nothing that was sent or received. */
export class Registry {
  /** Without credentials. */
  readonly url: string;
  readonly #headers: Record<string, string> = {
    accept: "application/vnd.schemaregistry.v1+json, application/json",
  };
  readonly #agent = new Agent({
    headersTimeout: TIMEOUT_MS,
    bodyTimeout: TIMEOUT_MS,
    maxResponseSize: ANSWER_BYTES_MAX,
  });

  constructor(url: string) {
    const { origin, pathname, username, password } = new URL(url);
    this.url = origin + pathname.replace(/\/+$/, "");
    if (username || password) {
      const credentials = Buffer.from(`${unescape(username)}:${unescape(password)}`);
      this.#headers.authorization = `Basic ${credentials.toString("base64")}`;
    }
  }

  /** Undefined only if a registry says that it has no such schema. Any web server can answer 404. */
  async schema(id: number, signal: AbortSignal): Promise<RegisteredSchema | undefined> {
    const answer = await this.#get(`/schemas/ids/${id}`, signal);
    if (answer.status === 404 && refusal.safeParse(answer.body).data?.error_code === SCHEMA_NOT_FOUND) {
      return undefined;
    }
    const schema = this.#parse(answer, `schema ${id}`);

    const references = new Map<string, string>();
    const seen = new Set<string>();
    const follow = async (from: z.output<typeof stored>): Promise<void> => {
      for (const { name, subject, version } of from.references ?? []) {
        if (seen.has(name)) continue;
        if (seen.add(name).size > REFERENCES_MAX)
          throw this.#failure(`gives schema ${id} too many references`);
        // Old records still need a version that was soft-deleted.
        const path = `/subjects/${encodeURIComponent(subject)}/versions/${version}?deleted=true`;
        const referenced = this.#parse(await this.#get(path, signal), `a reference of schema ${id}`);
        await follow(referenced);
        references.set(name, referenced.schema);
      }
    };
    await follow(schema);
    return { type: schema.schemaType ?? "AVRO", text: schema.schema, references };
  }

  async #get(path: string, signal: AbortSignal): Promise<Answer> {
    try {
      const options = { headers: this.#headers, dispatcher: this.#agent, signal };
      const { statusCode, body } = await request(this.url + path, options);
      return { status: statusCode, body: jsonOf(await body.text()) };
    } catch (error) {
      const { code = "no connection" } = error as NodeJS.ErrnoException;
      throw this.#failure(`does not answer (${code})`);
    }
  }

  #parse({ status, body }: Answer, what: string): z.output<typeof stored> {
    const { data } = stored.safeParse(body);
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

function jsonOf(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
