// Holds the exact sets, and judges answers by them. It knows nothing of processes or faults.
//
// An answer must hold every event that Kafka acknowledged before its `asOf`, and every post acknowledged before
// the question. It may hold any other event that has been sent, since a write that failed may have happened.
//
// Only an answer that says that it is incomplete is let off, and only for the events within the gaps that it lists.
// It may list a gap only while a fault has lost events of that sketch.
import { readRedis } from "../../packages/sketch/src/hll/redis-format.ts";
import { registersOf } from "../../packages/sketch/src/testing/oracles.ts";
import { ERROR_RATE, type Event, startOf } from "./events.ts";

/** Up to here a count is exact. Above, it gets eight standard errors. */
const SPARSE_KEYS_MAX = 4000;
const DENSE_TOLERANCE = 0.05;
const PRECISION = 14;

/** What an answer says of itself. Times are in epoch milliseconds, and all processes read one clock. */
export interface Claim {
  sketch: string;
  askedAt: number;
  asOf: number;
  complete: boolean;
  gaps?: readonly ShownGap[];
}

export interface ShownGap {
  from: string | null;
  to: string;
  cause: string;
}

/** Lasts from before a fault loses events until their gaps are accepted. */
interface Loss {
  sketches: readonly string[];
  causes: readonly string[];
  endedAt: number;
}

interface Counted {
  count: number;
  rows?: { group: { page: string }; start: string; count: number }[];
}

export class Checker {
  readonly events: Event[] = [];
  readonly violations: string[] = [];
  readonly judged = { count: 0, contains: 0, export: 0 };
  /** How many of the judged answers were incomplete. */
  incomplete = 0;
  readonly #losses: Loss[] = [];
  readonly #acknowledgedAt = new Map<Event, number>();
  readonly #strangers = { asked: 0, present: 0 };

  /** Call it before the first attempt to write them. */
  sending(events: readonly Event[]): void {
    this.events.push(...events);
  }

  acknowledged(events: readonly Event[], at = Date.now()): void {
    for (const event of events) this.#acknowledgedAt.set(event, at);
  }

  /** Kafka has taken these back. They are not due until they are acknowledged again. */
  withdrawn(events: readonly Event[]): void {
    for (const event of events) this.#acknowledgedAt.delete(event);
  }

  /** Allows gaps of these causes in these sketches, in answers to all that is asked before the result is called. */
  allowGaps(sketches: readonly string[], causes: readonly string[]): () => void {
    const loss = { sketches, causes, endedAt: Infinity };
    this.#losses.push(loss);
    return () => void (loss.endedAt = Date.now());
  }

  /** A 409, which says that the sketch has a gap. */
  judgeRefusal(sketch: string, askedAt: number, detail: string): void {
    if (this.#causesAllowed(sketch, askedAt).length === 0)
      this.violations.push(
        `a question was refused though nothing was lost: ${detail} (asked ${new Date(askedAt).toJSON()})`,
      );
  }

  /** A count of the events that `matches` accepts, with rows by page and window if it has any. */
  judgeCount(what: string, matches: (event: Event) => boolean, answer: Counted, claim: Claim): void {
    this.#begin("count", what, claim);
    const sent = this.events.filter(matches);
    this.#judgeNumber(what, sent, answer.count, claim);
    if (!answer.rows) return;

    const cells = new Map<string, { events: Event[]; count: number }>();
    const cellOf = (page: string, start: string) => {
      const name = `${page.replace(/x+$/, "")} at ${start}`;
      return cells.get(name) ?? cells.set(name, { events: [], count: 0 }).get(name)!;
    };
    for (const event of sent) cellOf(event.page, startOf(event.window)).events.push(event);
    for (const { group, start, count } of answer.rows) cellOf(group.page, start).count += count;
    for (const [name, { events, count }] of cells)
      this.#judgeNumber(`${claim.sketch}'s row ${name}`, events, count, claim);
  }

  /** Register by register, so that a key still in flight can't stand in for a lost one. */
  judgeExport(what: string, matches: (event: Event) => boolean, value: Uint8Array, claim: Claim): void {
    this.#begin("export", what, claim);
    const sent = this.events.filter(matches);
    const [least, most] = [ranksOf(this.#dueOf(sent, claim)), ranksOf(sent)];
    const ranks = readRedis(value);
    if (ranks.some((rank, at) => rank < least[at])) this.#violate(`${what} omits keys`, claim);
    if (ranks.some((rank, at) => rank > most[at])) this.#violate(`${what} invents keys`, claim);
  }

  /** `present` is for these events' keys, followed by keys that were never sent or asked for before. */
  judgeContains(events: readonly Event[], present: readonly boolean[], claim: Claim): void {
    this.#begin("contains", "a lookup", claim);
    const denied = this.#dueOf(
      events.filter((_, at) => present[at] !== true),
      claim,
    );
    if (denied.length > 0)
      this.#violate(
        `a lookup omits ${denied.length} keys, such as ${denied[0].key} (${denied[0].via})`,
        claim,
      );

    const strangers = present.slice(events.length);
    const asked = (this.#strangers.asked += strangers.length);
    const found = (this.#strangers.present += strangers.filter(Boolean).length);
    // A filter right at its error rate passes this bound less than once in a million runs.
    if (strangers.includes(true) && found > 10 + 2 * ERROR_RATE * asked)
      this.#violate(`lookups invent ${found} of ${asked} keys that were never sent`, claim);
  }

  #judgeNumber(what: string, sent: readonly Event[], count: number, claim: Claim): void {
    const due = this.#dueOf(sent, claim).length;
    const tolerance = sent.length > SPARSE_KEYS_MAX ? DENSE_TOLERANCE : 0;
    if (!(count >= due * (1 - tolerance)))
      this.#violate(`${what} omits keys: it is ${count}, and ${due} were due`, claim);
    if (count > sent.length * (1 + tolerance))
      this.#violate(`${what} invents keys: it is ${count}, and ${sent.length} were sent`, claim);
  }

  #dueOf(events: readonly Event[], { askedAt, asOf, complete, gaps = [] }: Claim): Event[] {
    return outside(complete ? [] : gaps, events).filter(
      (event) => (this.#acknowledgedAt.get(event) ?? Infinity) < (event.via === "post" ? askedAt : asOf),
    );
  }

  #begin(kind: keyof Checker["judged"], what: string, claim: Claim): void {
    const { sketch, askedAt, asOf, complete, gaps = [] } = claim;
    this.judged[kind]++;
    if (!complete) this.incomplete++;
    if (!(asOf <= Date.now())) this.violations.push(`${what} has an asOf that is not in the past: ${asOf}`);
    if (complete !== (gaps.length === 0))
      this.#violate(`${what} has complete: ${complete}, and lists ${gaps.length} gaps`, claim);
    const allowed = this.#causesAllowed(sketch, askedAt);
    for (const gap of gaps.filter(({ cause }) => !allowed.includes(cause)))
      this.#violate(`${what} has a gap that no loss explains: ${JSON.stringify(gap)}`, claim);
  }

  #causesAllowed(sketch: string, askedAt: number): string[] {
    return this.#losses
      .filter(({ sketches, endedAt }) => askedAt <= endedAt && sketches.includes(sketch))
      .flatMap(({ causes }) => causes);
  }

  #violate(problem: string, { askedAt, asOf }: Claim): void {
    this.violations.push(`${problem} (asked ${new Date(askedAt).toJSON()}, asOf ${new Date(asOf).toJSON()})`);
  }
}

/** The events whose times lie in none of the gaps. */
export function outside(gaps: readonly ShownGap[], events: readonly Event[]): Event[] {
  const ranges = gaps.map(({ from, to }) => [from === null ? -Infinity : Date.parse(from), Date.parse(to)]);
  return events.filter(({ time }) => !ranges.some(([from, to]) => time >= from && time < to));
}

export function ranksOf(events: readonly Event[]): Uint8Array {
  const hashes = events.map(({ hash }) => hash);
  return registersOf(hashes, PRECISION).map((register) => register >> 2);
}
