// The Bloom sketch in sketchd.yaml, as a filter that knows when it can be trusted.
import { type Client, connect, type SketchdError } from "sketchd";

const LOOKUP_TIMEOUT_MS = 3000;
/**
 * Sentinel keys, which are added after the load and included in every lookup: a filter that is half loaded, or was
 * wiped, must not be trusted to deny a key. There are several, so that they can't all be false positives.
 */
const LOADED = ["\0loaded 1", "\0loaded 2", "\0loaded 3", "\0loaded 4"];

export class Filter {
  readonly #sketchd: Client;

  constructor(url: string) {
    // While sketchd can't answer, a read should go to the database at once.
    this.#sketchd = connect({ url, retryForMs: 0 });
  }

  /** Resolves once the keys are durable, and every later lookup finds them. */
  async add(ids: readonly string[]): Promise<void> {
    const answer = await this.#sketchd.post(
      "products",
      ids.map((id) => ({ id })),
    );
    if (answer.sketches.known?.added !== ids.length)
      throw new Error(`Not every key was added: ${JSON.stringify(answer)}`);
  }

  markLoaded(): Promise<void> {
    return this.add(LOADED);
  }

  /** Returns the ids that may exist, or all of them if the filter is unavailable or can't be trusted. */
  async keepPossible(ids: readonly string[]): Promise<readonly string[]> {
    if (ids.length === 0) return ids;
    const options = { partial: true, signal: AbortSignal.timeout(LOOKUP_TIMEOUT_MS) };
    const answer = await this.#sketchd.contains("known", [...ids, ...LOADED], options).catch(ignoreOutage);
    // A filter that has lost events may lack any key.
    if (!answer?.complete) return ids;
    const { present } = answer;
    return present.slice(ids.length).every(Boolean) ? ids.filter((_, at) => present[at]) : ids;
  }
}

/** A 4xx is a mistake in the configuration, which must not pass for an outage. */
function ignoreOutage(error: SketchdError): undefined {
  const { status = 0 } = error;
  if (status >= 400 && status < 500) throw error;
}
