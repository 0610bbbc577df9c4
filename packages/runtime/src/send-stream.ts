import { sleep, unlessAborted } from "@sketchd/async";
import { BACKUP_TYPE, type BackupRecords, type Logger, SketchdError, writeBackup } from "@sketchd/core";
import type { FastifyReply } from "fastify";

/** A reader that takes nothing for this long is dropped, since it holds a snapshot or files open. */
const WRITE_TIMEOUT_MS = 300_000;
/** A client may throw away what it has buffered when its connection breaks, so it gets this long to read the reason. */
const FAILURE_GRACE_MS = 1000;

interface Stream {
  /** What the log calls it. */
  readonly name: string;
  /** It must yield at least one chunk. `signal` aborts when the client has gone. */
  chunksOf(signal: AbortSignal): AsyncIterable<Uint8Array | string>;
  /** Sets the reply's headers, once the first chunk is ready. */
  onBegin(): void;
}

export function sendBackup(
  reply: FastifyReply,
  log: Logger,
  recordsOf: (signal: AbortSignal) => BackupRecords,
): Promise<void> {
  return sendStream(reply, log, {
    name: "a backup",
    chunksOf: (signal) => writeBackup(recordsOf(signal)),
    onBegin: () => void reply.type(BACKUP_TYPE),
  });
}

/**
 * Streams an answer as fast as the client reads it. A failure before its first chunk is an ordinary error response.
 * A later one breaks the connection, so that even a client that doesn't know the format sees that it is not whole.
 */
export async function sendStream(reply: FastifyReply, log: Logger, stream: Stream): Promise<void> {
  const { raw } = reply;
  const closed = new AbortController();
  const { signal } = closed;
  raw.once("close", () => closed.abort());
  // The client may have gone while its request waited for its turn.
  if (raw.destroyed) return void reply.hijack();
  try {
    for await (const chunk of stream.chunksOf(signal)) {
      if (!raw.headersSent) {
        stream.onBegin();
        reply.header("cache-control", "no-store").hijack();
        for (const [name, value] of Object.entries(reply.getHeaders())) raw.setHeader(name, value!);
      }
      if (reply.request.method === "HEAD") break;
      const timeout = setTimeout(() => raw.destroy(), WRITE_TIMEOUT_MS);
      await unlessAborted(new Promise((resolve) => raw.write(chunk, resolve)), signal);
      clearTimeout(timeout);
      if (signal.aborted) return;
    }
    raw.end();
  } catch (error) {
    if (signal.aborted) return void reply.hijack();
    if (!raw.headersSent) throw error;
    log.error(
      error instanceof SketchdError ? { reason: error.message } : { err: error },
      `${stream.name} failed`,
    );
    await sleep(FAILURE_GRACE_MS, signal);
    raw.destroy();
  }
}
