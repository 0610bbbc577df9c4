import { Readable } from "node:stream";
import { createGunzip, gunzipSync } from "node:zlib";
import { type Grant, quotas, requireRoom, UNMETERED_BYTES } from "@sketchd/async";
import { LIMITS, SketchdError } from "@sketchd/core";
import { acceptBodies, grantFor, memoryOfBody, PooledBody, readBody } from "@sketchd/runtime";
import type { FastifyInstance, FastifyRequest } from "fastify";
import { badRequest, quote } from "../errors.ts";
import { parseJson } from "../questions/json.ts";

const GZIP_MAGIC = Buffer.of(0x1f, 0x8b);
const GZIP_CHUNK_BYTES = 256 * 1024;
/** A gunzip stream's state, and the chunks that it has made ahead of its reader. */
const GUNZIP_BYTES = 3 * GZIP_CHUNK_BYTES;

/** Allows the most keys that a lookup may have, with eight parts each. Parsing this many blocks for about a second. */
const JSON_VALUES_MAX = 1_000_000;
/** Roughly the memory of a parsed value, of its validated copy, and of the key that is made of it. */
const JSON_VALUE_BYTES = 128;
/** The text, and the strings that are cut from it. */
const JSON_COPIES = 3;
const UNCOUNTED_BYTES_MAX = 32 * 1024;
const [QUOTE, BACKSLASH, COMMA, OPEN_BRACKET, OPEN_BRACE] = Buffer.from('"\\,[{');

function unsupported(problem: string): Error {
  return Object.assign(new Error(problem), { statusCode: 415 });
}

/** Makes a scope's routes accept only these media types, up to `limitBytes`. `parse` gets the whole body. */
export function acceptOnly(
  scope: FastifyInstance,
  mediaTypes: string[],
  limitBytes: number,
  parse: (body: PooledBody, request: FastifyRequest, grant: Grant) => unknown,
): void {
  acceptBodies(scope, { mediaTypes, quota: quotas.bodies, limitBytes }, parse);
  scope.addContentTypeParser("*", () =>
    Promise.reject(unsupported(`send this body as Content-Type: ${mediaTypes.join(" or ")}`)),
  );
}

/** A hook that refuses an unknown encoding before the body is read. */
export function requireKnownEncoding(request: FastifyRequest, _reply: unknown, done: () => void): void {
  isGzipped(request);
  done();
}

/** A hook for a call that would do far more than was meant if its parameters were sent in a body. */
export function refuseBody({ headers }: FastifyRequest, _reply: unknown, done: () => void): void {
  if (Number(headers["content-length"] ?? 0) > 0 || headers["transfer-encoding"])
    throw badRequest("this call takes its parameters in the URL, and no body");
  done();
}

function isGzipped({ headers }: FastifyRequest): boolean {
  const encoding = headers["content-encoding"]?.toLowerCase() ?? "identity";
  if (encoding === "gzip" || encoding === "identity") return encoding === "gzip";
  throw unsupported(`Content-Encoding may be gzip, but not ${quote(encoding)}`);
}

/** Decompresses the whole body before any is folded, so that a damaged or oversized body changes nothing. */
export async function decompress(
  body: PooledBody,
  request: FastifyRequest,
  grant: Grant,
): Promise<PooledBody> {
  if (!isGzipped(request)) {
    if (!body.chunks[0]?.subarray(0, GZIP_MAGIC.length).equals(GZIP_MAGIC)) return body;
    throw badRequest("the body is gzipped, so it needs the header Content-Encoding: gzip");
  }
  const unpacked = gunzipIfSmall(body) ?? (await gunzip(body, grant));
  body.recycle();
  grant.bytes = memoryOfBody(unpacked.byteLength);
  return unpacked;
}

/** A body that stays small needs no stream, and so waits for no memory. Errors are left for `gunzip` to report. */
function gunzipIfSmall({ chunks: [chunk], byteLength }: PooledBody): PooledBody | undefined {
  if (!chunk || byteLength > UNMETERED_BYTES) return undefined;
  try {
    const unpacked = new PooledBody();
    unpacked.append(gunzipSync(chunk, { maxOutputLength: UNMETERED_BYTES }));
    return unpacked;
  } catch {
    return undefined;
  }
}

async function gunzip(body: PooledBody, grant: Grant): Promise<PooledBody> {
  await grant.resize(grant.bytes + GUNZIP_BYTES);
  const stream = Readable.from(body.chunks).pipe(createGunzip({ chunkSize: GZIP_CHUNK_BYTES }));
  return readBody(stream, grant, LIMITS.requestBytes, "is not valid gzip").finally(() => stream.destroy());
}

/** Parses a JSON body once there is memory for its values, which can take forty times the size of their text. */
export async function parseJsonBody(
  body: PooledBody,
  request: FastifyRequest,
  grant: Grant,
): Promise<unknown> {
  // Counting would take a twentieth of a small lookup's time, so its values are guessed.
  const values =
    body.byteLength <= UNCOUNTED_BYTES_MAX ? Math.ceil(body.byteLength / 8) : countValues(body.chunks);
  if (values > JSON_VALUES_MAX)
    throw new SketchdError("too_large", `the body may have ${JSON_VALUES_MAX} JSON values at most`);
  const bytes = JSON_COPIES * body.byteLength + JSON_VALUE_BYTES * values;
  requireRoom(bytes, "the body, once parsed,");
  await grantFor(request, quotas.parsed).resize(bytes);
  const text = body.take().toString();
  grant.bytes = 0;
  return parseJson(text, "the body");
}

/** Every value in an array or an object follows a bracket, a brace or a comma. */
function countValues(chunks: readonly Buffer[]): number {
  let [values, isInString, isEscaped] = [0, false, false];
  for (const chunk of chunks) {
    for (let at = 0; at < chunk.length; at++) {
      if (isInString && !isEscaped) at = skipText(chunk, at);
      const byte = chunk[at];
      if (isEscaped) isEscaped = false;
      else if (byte === QUOTE) isInString = !isInString;
      else if (isInString) isEscaped = byte === BACKSLASH;
      else if (byte === COMMA || byte === OPEN_BRACKET || byte === OPEN_BRACE) values++;
    }
  }
  return values;
}

/** Finds the next quote or backslash, or else the chunk's last byte. Most of a body is the text of its strings. */
function skipText(chunk: Buffer, at: number): number {
  const [last, quote, backslash] = [chunk.length - 1, QUOTE, BACKSLASH];
  while (at < last && chunk[at] !== quote && chunk[at] !== backslash) at++;
  return at;
}
