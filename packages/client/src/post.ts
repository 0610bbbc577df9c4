// Posts any number of events, in parts that the server accepts.
import type { PostAnswer } from "./answers.ts";
import { badRequest, isTooLarge, SketchdError, type Stored } from "./errors.ts";
import { toJson } from "./json.ts";

/** At three bytes a character, a part is still well under the server's limit of 32 MiB. */
const PART_CHARS = 4 * 2 ** 20;
/** As many as the server lists for one post. */
const ERRORS_MAX = 100;

type Events = Iterable<object> | AsyncIterable<object>;
type Send = (ndjson: string) => Promise<PostAnswer>;

export async function postInParts(events: Events, send: Send): Promise<PostAnswer> {
  const stored: Stored = { events: 0, accepted: 0, rejected: 0, errors: [], sketches: {} };
  try {
    await forEachPart(events, (lines) => sendOrHalve(lines, send, stored));
  } catch (error) {
    if (error instanceof SketchdError) {
      error.stored = stored;
      if (stored.events > 0) error.message += ` (the first ${stored.events} events were posted)`;
    }
    throw error;
  }
  const { accepted, rejected, errors, sketches } = stored;
  return { accepted, rejected, errors, sketches };
}

/** With no events there is one empty part, so that an unknown source is still an error. */
async function forEachPart(events: Events, post: (lines: string[]) => Promise<void>): Promise<void> {
  if (typeof events !== "object" || !events || !(Symbol.iterator in events || Symbol.asyncIterator in events))
    throw badRequest("events must be an array, or another iterable, of objects");
  let [lines, chars, count] = [[] as string[], 0, 0];
  /** Returns the part before the event, if the event doesn't fit it. */
  function add(event: object): string[] | undefined {
    const line = lineOf(event, ++count);
    const full = chars > 0 && chars + line.length > PART_CHARS ? lines : undefined;
    if (full) [lines, chars] = [[], 0];
    lines.push(line);
    chars += line.length + 1;
    return full;
  }
  let full: string[] | undefined;
  // Awaiting each element of an array would take as long as serializing it.
  if (Symbol.iterator in events) {
    for (const event of events) if ((full = add(event))) await post(full);
  } else {
    for await (const event of events) if ((full = add(event))) await post(full);
  }
  return post(lines);
}

function lineOf(event: object, number: number): string {
  try {
    if (typeof event !== "object" || event === null) throw badRequest("it is not an object");
    if (ArrayBuffer.isView(event)) throw badRequest("it is bytes, which postBody takes");
    return toJson(event);
  } catch (cause) {
    throw new SketchdError("bad_request", `event ${number}: ${(cause as Error).message}`, { cause });
  }
}

/** A small memory budget, arrays that multiply or a proxy may make a part too large. A refusal changes nothing. */
async function sendOrHalve(lines: string[], send: Send, stored: Stored): Promise<void> {
  try {
    addTo(stored, await send(lines.join("\n") || "\n"), lines.length);
  } catch (error) {
    if (!isTooLarge(error) || lines.length < 2) throw error;
    const middle = lines.length >> 1;
    await sendOrHalve(lines.slice(0, middle), send, stored);
    await sendOrHalve(lines.slice(middle), send, stored);
  }
}

function addTo(stored: Stored, part: PostAnswer, events: number): void {
  stored.accepted += part.accepted;
  stored.rejected += part.rejected;
  for (const error of part.errors.slice(0, ERRORS_MAX - stored.errors.length))
    stored.errors.push({ ...error, line: stored.events + error.line });
  for (const [name, tally] of Object.entries(part.sketches)) {
    const before = Object.hasOwn(stored.sketches, name) ? stored.sketches[name] : undefined;
    if (before)
      for (const outcome of Object.keys(tally) as (keyof typeof tally)[]) tally[outcome] += before[outcome];
    stored.sketches[name] = tally;
  }
  stored.events += events;
}
