import type { IncomingMessage } from "node:http";
import { finished } from "node:stream";
import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import { LIMITS, messageOf, SketchdError } from "@sketchd/core";
import { Semaphore } from "async-mutex";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { badRequest, quote } from "../refusals.ts";

const MiB = 2 ** 20;
/** A body that trickles in would otherwise take an object for every byte. */
const CHUNK_BYTES_MIN = 1024;
const GZIP_MAGIC = Buffer.of(0x1f, 0x8b);
const GZIP_CHUNK_BYTES = 256 * 1024;
/** Deflate can do no better. */
const GZIP_RATIO_MAX = 1032;
const IN_FLIGHT_MIB_MAX = 256;
const WAITING_MAX = 1024;
const SILENCE_MS_MAX = 60_000;

function unsupported(problem: string): Error {
  return Object.assign(new Error(problem), { statusCode: 415 });
}

/** Makes a scope's routes take bodies of one media type and of at most `limitBytes`, which `parse` gets whole. */
export function acceptOnly(
  scope: FastifyInstance,
  mediaType: string,
  limitBytes: number,
  parse: (chunks: Buffer[], request: FastifyRequest) => unknown,
): void {
  scope.removeAllContentTypeParsers();
  scope.addContentTypeParser(mediaType, async (request: FastifyRequest) =>
    parse(await readChunks(request.raw, limitBytes), request),
  );
  scope.addContentTypeParser("*", () =>
    Promise.reject(unsupported(`send this body as Content-Type: ${mediaType}`)),
  );
  scope.addHook("onError", (_request, reply, _error, done) => {
    // Closing on a client that is still sending would show it a broken pipe in place of the reason.
    reply.removeHeader("connection");
    done();
  });
}

/** Fastify's own reader joins the chunks, and that copy is a large part of what a posted event costs. */
function readChunks(body: IncomingMessage, limitBytes: number): Promise<Buffer[]> {
  return new Promise((resolve, reject) => {
    if (Number(body.headers["content-length"]) > limitBytes) throw tooLarge(limitBytes);
    const chunks: Buffer[] = [];
    let bytes = 0;
    body.on("data", (chunk: Buffer) => {
      bytes += chunk.length;
      const last = chunks.at(-1);
      if (bytes > limitBytes) {
        // The rest is read and dropped, after its room has gone to other requests.
        body.removeAllListeners("data");
        chunks.length = 0;
        reject(tooLarge(limitBytes));
      } else if (!last || last.length >= CHUNK_BYTES_MIN) chunks.push(chunk);
      else chunks[chunks.length - 1] = Buffer.concat([last, chunk]);
    });
    finished(body, (error) => {
      if (error) reject(badRequest(`the body was cut short: ${error.message}`));
      else resolve(chunks);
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

/** All of it before any is folded, so that a body that turns out damaged or too large changes nothing. */
export async function unpack(chunks: Buffer[], request: FastifyRequest): Promise<Buffer[]> {
  if (!isGzipped(request)) {
    if (!chunks[0]?.subarray(0, GZIP_MAGIC.length).equals(GZIP_MAGIC)) return chunks;
    throw badRequest("the body is gzipped, so it needs the header Content-Encoding: gzip");
  }
  try {
    const options = { maxOutputLength: LIMITS.requestBytes, chunkSize: GZIP_CHUNK_BYTES };
    return [await promisify(gunzip)(Buffer.concat(chunks), options)];
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ERR_BUFFER_TOO_LARGE") throw tooLarge(LIMITS.requestBytes);
    throw badRequest(`the body is not valid gzip: ${messageOf(error)}`);
  }
}

/**
 * A hook that bounds the memory of bodies in flight. A request that doesn't fit waits with its body unread,
 * so TCP slows its sender.
 */
export function admission(): (request: FastifyRequest, reply: FastifyReply) => Promise<void> {
  const room = new Semaphore(IN_FLIGHT_MIB_MAX);
  let waiting = 0;
  return async (request, reply) => {
    const sentBytes = Number(request.headers["content-length"] ?? Infinity);
    const mostBytes = Math.min(LIMITS.requestBytes, sentBytes * (isGzipped(request) ? GZIP_RATIO_MAX : 1));
    if (waiting >= WAITING_MAX)
      throw new SketchdError("unavailable", "too many posts are waiting; send fewer at once");
    waiting++;
    const [, release] = await room.acquire(Math.max(1, Math.ceil(mostBytes / MiB)));
    waiting--;
    finished(reply.raw, release);
    // A sender that stalls would hold its room for ever.
    request.raw.setTimeout(SILENCE_MS_MAX);
  };
}
