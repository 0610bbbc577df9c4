import { finished, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { Semaphore } from "@sketchd/async";
import { discard, LIMITS, SketchdError } from "@sketchd/core";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { badRequest, quote } from "../refusals.ts";
import { Blocks } from "./blocks.ts";

const MiB = 2 ** 20;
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

/** Makes a scope's routes take bodies of these media types and of at most `limitBytes`, which `parse` gets whole. */
export function acceptOnly(
  scope: FastifyInstance,
  mediaTypes: string[],
  limitBytes: number,
  parse: (body: Blocks, request: FastifyRequest) => unknown,
): void {
  scope.removeAllContentTypeParsers();
  scope.addContentTypeParser(mediaTypes, async (request: FastifyRequest) => {
    if (Number(request.headers["content-length"]) > limitBytes) throw tooLarge(limitBytes);
    return parse(await readBlocks(request.raw, limitBytes, "was cut short"), request);
  });
  scope.addContentTypeParser("*", () =>
    Promise.reject(unsupported(`send this body as Content-Type: ${mediaTypes.join(" or ")}`)),
  );
  scope.addHook("onError", (_request, reply, _error, done) => {
    // Closing on a client that is still sending would show it a broken pipe in place of the reason.
    reply.removeHeader("connection");
    done();
  });
}

/** Fastify's own reader joins the chunks into fresh memory, which is a large part of what a posted event costs. */
function readBlocks(stream: Readable, limitBytes: number, damage: string): Promise<Blocks> {
  return new Promise((resolve, reject) => {
    const blocks = new Blocks();
    stream.on("data", (chunk: Buffer) => {
      if (blocks.byteLength + chunk.length <= limitBytes) {
        blocks.append(chunk);
        // Unless it shares its memory with the next.
        if (chunk.length === chunk.buffer.byteLength) discard(chunk);
        return;
      }
      // The rest of a request is read and dropped, after its room has gone to others.
      stream.removeAllListeners("data");
      blocks.recycle();
      reject(tooLarge(limitBytes));
    });
    finished(stream, (error) => {
      if (error) reject(badRequest(`the body ${damage}: ${error.message}`));
      else resolve(blocks);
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
export async function unpack(body: Blocks, request: FastifyRequest): Promise<Blocks> {
  if (!isGzipped(request)) {
    if (!body.chunks[0]?.subarray(0, GZIP_MAGIC.length).equals(GZIP_MAGIC)) return body;
    throw badRequest("the body is gzipped, so it needs the header Content-Encoding: gzip");
  }
  const gunzip = Readable.from(body.chunks).pipe(createGunzip({ chunkSize: GZIP_CHUNK_BYTES }));
  return readBlocks(gunzip, LIMITS.requestBytes, "is not valid gzip").finally(() => gunzip.destroy());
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
