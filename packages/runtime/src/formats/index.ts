import type { Format, Logger, Source } from "@sketchd/core";

/** The source, with batches that the key extractor can read. */
export async function decoded(source: Source, _format: Format, _log: Logger): Promise<Source> {
  return source;
}
