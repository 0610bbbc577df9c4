// A stand-in for the three calls of Confluent's Schema Registry API that a consumer makes, with the fields and error
// codes of its reference:
//   https://docs.confluent.io/cloud/current/ccloud/get-schema/
//   https://docs.confluent.io/cloud/current/ccloud/subjects-v-1/
// It finds an id among contexts as the registry's source does (getSchemaKeyUsingContexts, in version 8).
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

interface Reference {
  name: string;
  subject: string;
  version: number;
}

interface Registration {
  schemaType?: "PROTOBUF" | "JSON";
  /** In a context, as in `:.eu:clicks-value`. Each context counts its ids from 1. */
  subject?: string;
  references?: Reference[];
  softDeleted?: boolean;
}

/** Wraps a payload in Confluent's wire format. `indexes` are Protobuf's message indexes, already encoded. */
export function framed(id: number, payload: Uint8Array, indexes: number[] = []): Buffer {
  const head = Buffer.of(0, 0, 0, 0, 0, ...indexes);
  head.writeUInt32BE(id, 1);
  return Buffer.concat([head, payload]);
}

/** The header with which Confluent 8 names a value's schema. */
export function schemaHeader(id: number | string, indexes: number[] = []): Record<string, Buffer> {
  const guid = () => Buffer.of(1, ...Buffer.from(String(id).replaceAll("-", ""), "hex"), ...indexes);
  return { __value_schema_id: typeof id === "number" ? framed(id, Buffer.of(), indexes) : guid() };
}

const contextOf = (subject = "") => /^:\.[^:]*:/.exec(subject)?.[0] ?? "";

export async function startRegistry(credentials?: string) {
  const schemas: (Registration & { schema: string; id: number; guid: string; version: number })[] = [];
  const registry = {
    url: "",
    requests: [] as string[],
    /** The HTTP status with which to fail every request, or what to do with its connection instead of answering. */
    fault: undefined as number | "reset" | "hang" | undefined,
    /** Returns the id. An Avro schema has no `schemaType`. */
    register(schema: string | object, registration: Registration = {}): number {
      const version = schemas.filter(({ subject }) => subject === registration.subject).length + 1;
      const text = typeof schema === "string" ? schema : JSON.stringify(schema);
      const context = contextOf(registration.subject);
      const id = schemas.filter(({ subject }) => contextOf(subject) === context).length + 1;
      schemas.push({ ...registration, schema: text, id, guid: randomUUID(), version });
      return id;
    },
    guidOf: (id: number): string => findById(id, "")!.guid,
    async close() {
      server.closeAllConnections();
      await once(server.close(), "close");
    },
  };

  function findById(id: number, subject: string) {
    const context = contextOf(subject);
    const candidates = schemas.filter((each) => each.id === id);
    const inContext = candidates.find((each) => contextOf(each.subject) === context);
    if (subject === context) return inContext;
    const exact = candidates.find((each) => each.subject === subject);
    if (exact || context) return exact;
    return candidates.find((each) => each.subject === contextOf(each.subject) + subject) ?? inContext;
  }

  function answer({ pathname: path, searchParams }: URL): [number, object] {
    const [, context, pathname] = /^(?:\/contexts\/([^/]+))?(.*)$/.exec(path)!;
    const qualified = (subject: string) =>
      context && !contextOf(subject) ? `:${context}:${subject}` : subject;
    const [, kind, wanted] = /^\/schemas\/(ids|guids)\/([^/]+)$/.exec(pathname) ?? [];
    if (wanted) {
      const { schema, schemaType, references, subject } =
        (kind === "ids"
          ? findById(Number(wanted), qualified(searchParams.get("subject") ?? ""))
          : schemas.find(({ guid }) => guid === wanted)) ?? {};
      if (!schema) return [404, { error_code: 40403, message: `Schema ${wanted} not found` }];
      return [200, { schema, schemaType, references, subject: kind === "ids" ? subject : undefined }];
    }
    const [, name, wantedVersion] = /^\/subjects\/([^/]+)\/versions\/(\d+)$/.exec(pathname) ?? [];
    if (!name) return [404, { error_code: 404, message: "HTTP 404 Not Found" }];
    const versions = schemas.filter(
      ({ subject, softDeleted }) =>
        subject === qualified(decodeURIComponent(name)) &&
        (!softDeleted || searchParams.get("deleted") === "true"),
    );
    if (versions.length === 0) return [404, { error_code: 40401, message: "Subject not found" }];
    const found = versions.find(({ version }) => version === Number(wantedVersion));
    if (!found) return [404, { error_code: 40402, message: "Version not found" }];
    return [200, { ...found, softDeleted: undefined }];
  }

  const server = createServer((request, response) => {
    const reply = (status: number, body: object) =>
      void response
        .writeHead(status, { "content-type": "application/vnd.schemaregistry.v1+json" })
        .end(JSON.stringify(body));
    const { fault } = registry;
    registry.requests.push(request.url!);
    if (fault === "hang") return;
    if (fault === "reset") return void request.socket.destroy();
    if (fault) return reply(fault, { error_code: fault === 500 ? 50001 : fault, message: "Failed" });
    if (
      credentials &&
      request.headers.authorization !== `Basic ${Buffer.from(credentials).toString("base64")}`
    ) {
      return reply(401, { error_code: 401, message: "Unauthorized" });
    }
    reply(...answer(new URL(request.url!, registry.url)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  registry.url = `http://127.0.0.1:${(server.address() as { port: number }).port}`;
  return registry;
}
