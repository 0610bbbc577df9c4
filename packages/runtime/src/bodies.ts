// Reads request bodies within the memory budget. A body that doesn't fit yet stays unread, so TCP slows its sender.
import { IncomingMessage } from "node:http";
import { finished, type Readable } from "node:stream";
import { type Grant, type Quota, requireRoom, SLOW_SECONDS } from "@sketchd/async";
import { discard, SketchdError } from "@sketchd/core";
import type { FastifyInstance, FastifyRequest } from "fastify";
import { memoryOfBody, PooledBody } from "./pooled-body.ts";

const grants = new WeakMap<FastifyRequest, Grant[]>();

interface BodyOptions {
  readonly mediaTypes: string[];
  readonly quota: Quota;
  readonly limitBytes: number;
}

/** Opens a grant that lasts until the request is answered. The request's scope must have called `acceptBodies`. */
export function grantFor(request: FastifyRequest, quota: Quota): Grant {
  const grant = quota.open();
  grants.set(request, [...(grants.get(request) ?? []), grant]);
  return grant;
}

/** Makes a scope's routes take bodies of these media types. `parse` gets the whole body, and the grant that holds it. */
export function acceptBodies(
  scope: FastifyInstance,
  { mediaTypes, quota, limitBytes }: BodyOptions,
  parse: (body: PooledBody, request: FastifyRequest, grant: Grant) => unknown,
): void {
  scope.removeAllContentTypeParsers();
  scope.addContentTypeParser(mediaTypes, async (request: FastifyRequest) => {
    checkSize(Number(request.headers["content-length"] ?? 0), limitBytes);
    const grant = grantFor(request, quota);
    const body = await readBody(request.raw, grant, limitBytes, "was cut short");
    return parse(body, request, grant);
  });
  // This hook runs even if the client has gone, but not before the handler has let go of the body.
  scope.addHook("onSend", (request, _reply, payload, done) => {
    for (const grant of grants.get(request) ?? []) grant.bytes = 0;
    done(null, payload);
  });
  scope.addHook("onError", (_request, reply, _error, done) => {
    // Keep the connection open: a client that is still sending would see a broken pipe in place of the error.
    reply.removeHeader("connection");
    done();
  });
}

/**
 * Adds the body's memory to `grant` as it arrives. This replaces Fastify's reader, whose copy into newly allocated
 * memory is a large part of a posted event's cost.
 */
export function readBody(
  stream: Readable,
  grant: Grant,
  limitBytes: number,
  failure: string,
): Promise<PooledBody> {
  return new Promise((resolve, reject) => {
    const [body, heldBytes] = [new PooledBody(), grant.bytes];
    let isSettled = false;
    /** Set while the last chunk waits for memory. The stream can end meanwhile. */
    let appending: Promise<void> | undefined;

    const fail = (error: Error): void => {
      if (isSettled) return;
      isSettled = true;
      grant.onSlow = undefined;
      // The rest of the request is read and dropped, so its buffers can be recycled at once.
      stream.off("data", onData).resume();
      body.recycle();
      reject(error);
    };
    const append = (chunk: Buffer): void => {
      if (isSettled) return;
      body.append(chunk);
      // Free the chunk, unless it shares its memory with the next one.
      if (chunk.length === chunk.buffer.byteLength) discard(chunk);
    };
    const onData = (chunk: Buffer): void => {
      const bytes = body.byteLength + chunk.length;
      try {
        checkSize(bytes, limitBytes);
      } catch (error) {
        return fail(error as Error);
      }
      const waiting = grant.resize(heldBytes + memoryOfBody(bytes));
      if (!waiting) return append(chunk);
      stream.pause();
      appending = waiting.then(() => {
        append(chunk);
        stream.resume();
      });
    };

    const dropSender = (): void => {
      const problem = `the body hardly grew for ${SLOW_SECONDS} s, while other requests waited for its memory`;
      fail(new SketchdError("unavailable", problem));
    };
    if (stream instanceof IncomingMessage) grant.onSlow = dropSender;
    stream.on("data", onData);
    finished(stream, (error) => {
      if (error) return fail(new SketchdError("bad_request", `the body ${failure}: ${error.message}`));
      grant.onSlow = undefined;
      resolve(appending ? appending.then(() => body) : body);
    });
  });
}

function checkSize(bytes: number, limitBytes: number): void {
  if (bytes > limitBytes)
    throw new SketchdError(
      "too_large",
      `this call takes a body of at most ${limitBytes / 2 ** 20} MiB, unpacked`,
    );
  requireRoom(bytes, "the body");
}
