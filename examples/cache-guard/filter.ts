// An HTTP client for the Bloom sketch in sketchd.yaml.

const LOOKUP_TIMEOUT_MS = 3000;
/**
 * Sentinel keys, which are added after the load and included in every lookup: a filter that is half loaded, or was
 * wiped, must not be trusted to deny a key. There are several, so that they can't all be false positives.
 */
const LOADED = ["\0loaded 1", "\0loaded 2", "\0loaded 3", "\0loaded 4"];

interface Lookup {
  readonly present?: boolean[];
  readonly complete?: boolean;
}

export class Filter {
  readonly #url: string;

  constructor(url: string) {
    this.#url = url;
  }

  /** Resolves once the keys are durable, and every later lookup finds them. */
  async add(ids: readonly string[]): Promise<void> {
    const response = await fetch(`${this.#url}/v1/sources/products/events`, {
      method: "POST",
      headers: { "content-type": "application/x-ndjson" },
      body: ids.map((id) => JSON.stringify({ id })).join("\n"),
    });
    const answer = (await response.json()) as { sketches?: { known: { added: number } } };
    if (answer.sketches?.known.added !== ids.length)
      throw new Error(`Not every key was added: ${JSON.stringify(answer)}`);
  }

  markLoaded(): Promise<void> {
    return this.add(LOADED);
  }

  /** Returns the ids that may exist, or all of them if the filter is unavailable or can't be trusted. */
  async keepPossible(ids: readonly string[]): Promise<readonly string[]> {
    if (ids.length === 0) return ids;
    const response = await fetch(`${this.#url}/v1/sketches/known/contains`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ keys: [...ids, ...LOADED], partial: true }),
      signal: AbortSignal.timeout(LOOKUP_TIMEOUT_MS),
    }).catch(() => undefined);
    if (!response || response.status >= 500) return ids;
    if (!response.ok) throw new Error(`sketchd refused a lookup: ${await response.text()}`);
    const { present, complete } = (await response.json().catch(() => ({}))) as Lookup;
    // A filter that has lost events may lack any key.
    if (!complete || present?.length !== ids.length + LOADED.length) return ids;
    return present.slice(ids.length).every(Boolean) ? ids.filter((_, at) => present[at]) : ids;
  }
}
