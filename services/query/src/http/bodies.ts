import { finished, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { Semaphore } from "@sketchd/async";
import { discard, LIMITS, SketchdError } from "@sketchd/core";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { badRequest, quote } from "../errors.ts";
import { PooledBody } from "./pooled-body.ts";

const MiB = 2 ** 20;
const GZIP_MAGIC = Buffer.of(0x1f, 0x8b);
const GZIP_CHUNK_BYTES = 256 * 1024;
/** The best compression ratio that deflate can reach. */
const GZIP_RATIO_MAX = 1032;
const IN_FLIGHT_MIB_MAX = 256;
const WAITING_MAX = 1024;
const IDLE_TIMEOUT_MS = 60_000;

function unsupported(problem: string): Error {
  return Object.assign(new Error(problem), { statusCode: 415 });
}

/** Makes a scope's routes accept only these media types, up to `limitBytes`. `parse` gets the whole body. */
export function acceptOnly(
  scope: FastifyInstance,
  mediaTypes: string[],
  limitBytes: number,
  parse: (body: PooledBody, request: FastifyRequest) => unknown,
): void {
  scope.removeAllContentTypeParsers();
  scope.addContentTypeParser(mediaTypes, async (request: FastifyRequest) => {
    if (Number(request.headers["content-length"]) > limitBytes) throw tooLarge(limitBytes);
    return parse(await readBody(request.raw, limitBytes, "was cut short"), request);
  });
  scope.addContentTypeParser("*", () =>
    Promise.reject(unsupported(`send this body as Content-Type: ${mediaTypes.join(" or ")}`)),
  );
  scope.addHook("onError", (_request, reply, _error, done) => {
    // Keep the connection open: a client that is still sending would see a broken pipe in place of the error.
    reply.removeHeader("connection");
    done();
  });
}

/** Replaces Fastify's reader, whose copy into newly allocated memory is a large part of a posted event's cost. */
function readBody(stream: Readable, limitBytes: number, failure: string): Promise<PooledBody> {
  return new Promise((resolve, reject) => {
    const body = new PooledBody();
    stream.on("data", (chunk: Buffer) => {
      if (body.byteLength + chunk.length <= limitBytes) {
        body.append(chunk);
        // Free the chunk, unless it shares its memory with the next one.
        if (chunk.length === chunk.buffer.byteLength) discard(chunk);
        return;
      }
      // The rest of the request is read and dropped, so its buffers can be recycled at once.
      stream.removeAllListeners("data");
      body.recycle();
      reject(tooLarge(limitBytes));
    });
    finished(stream, (error) => {
      if (error) reject(badRequest(`the body ${failure}: ${error.message}`));
      else resolve(body);
    });
  });
}

function tooLarge(limitBytes: number): SketchdError {
  return new SketchdError("too_large", `this call takes a body of at most ${limitBytes / MiB} MiB, unpacked`);
}

function isGzipped({ headers }: FastifyRequest): boolean {
  const encoding = headers["content-encoding"]?.toLowerCase() ?? "identity";
  if (encoding === "gzip" || encoding === "identity") return encoding === "gzip";
  throw unsupported(`Content-Encoding may be gzip, but not ${quote(encoding)}`);
}

/** Decompresses the whole body before any is folded, so that a damaged or oversized body changes nothing. */
export async function decompress(body: PooledBody, request: FastifyRequest): Promise<PooledBody> {
  if (!isGzipped(request)) {
    if (!body.chunks[0]?.subarray(0, GZIP_MAGIC.length).equals(GZIP_MAGIC)) return body;
    throw badRequest("the body is gzipped, so it needs the header Content-Encoding: gzip");
  }
  const gunzip = Readable.from(body.chunks).pipe(createGunzip({ chunkSize: GZIP_CHUNK_BYTES }));
  return readBody(gunzip, LIMITS.requestBytes, "is not valid gzip").finally(() => gunzip.destroy());
}

/**
 * A hook that bounds the memory of bodies in flight. A request that doesn't fit waits with its body unread,
 * so TCP slows its sender.
 */
export function limitBodiesInFlight(): (request: FastifyRequest, reply: FastifyReply) => Promise<void> {
  const freeMib = new Semaphore(IN_FLIGHT_MIB_MAX);
  let waiting = 0;
  return async (request, reply) => {
    const sentBytes = Number(request.headers["content-length"] ?? Infinity);
    const mostBytes = Math.min(LIMITS.requestBytes, sentBytes * (isGzipped(request) ? GZIP_RATIO_MAX : 1));
    if (waiting >= WAITING_MAX)
      throw new SketchdError("unavailable", "too many posts are waiting; send fewer at once");
    waiting++;
    const [, release] = await freeMib.acquire(Math.max(1, Math.ceil(mostBytes / MiB)));
    waiting--;
    finished(reply.raw, release);
    // Without a timeout, a sender that stalls would hold its share of the memory for ever.
    request.raw.setTimeout(IDLE_TIMEOUT_MS);
  };
}
