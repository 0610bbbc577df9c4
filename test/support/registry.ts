// A stand-in for the two calls of Confluent's Schema Registry API that a consumer makes, with the fields and error
// codes of its reference:
//   https://docs.confluent.io/cloud/current/ccloud/get-schema/
//   https://docs.confluent.io/cloud/current/ccloud/subjects-v-1/
import { once } from "node:events";
import { createServer } from "node:http";

interface Reference {
  name: string;
  subject: string;
  version: number;
}

interface Registration {
  schemaType?: "PROTOBUF" | "JSON";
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

export async function startRegistry(credentials?: string) {
  const schemas: (Registration & { schema: string; id: number; version: number })[] = [];
  const registry = {
    url: "",
    requests: [] as string[],
    /** The HTTP status with which to fail every request, or what to do with its connection instead of answering. */
    fault: undefined as number | "reset" | "hang" | undefined,
    /** Returns the id. An Avro schema has no `schemaType`. */
    register(schema: string | object, registration: Registration = {}): number {
      const version = schemas.filter(({ subject }) => subject === registration.subject).length + 1;
      const text = typeof schema === "string" ? schema : JSON.stringify(schema);
      return schemas.push({ ...registration, schema: text, id: schemas.length + 1, version });
    },
    async close() {
      server.closeAllConnections();
      await once(server.close(), "close");
    },
  };

  function answer({ pathname, searchParams }: URL): [number, object] {
    const [, wantedId] = /^\/schemas\/ids\/(\d+)$/.exec(pathname) ?? [];
    if (wantedId) {
      const { schema, schemaType, references } = schemas[Number(wantedId) - 1] ?? {};
      if (!schema) return [404, { error_code: 40403, message: `Schema ${wantedId} not found` }];
      return [200, { schema, schemaType, references }];
    }
    const [, name, wantedVersion] = /^\/subjects\/([^/]+)\/versions\/(\d+)$/.exec(pathname) ?? [];
    if (!name) return [404, { error_code: 404, message: "HTTP 404 Not Found" }];
    const versions = schemas.filter(
      ({ subject, softDeleted }) =>
        subject === decodeURIComponent(name) && (!softDeleted || searchParams.get("deleted") === "true"),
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
