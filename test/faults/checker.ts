// Holds the exact sets, and judges answers by them. It knows nothing of processes or faults.
//
// An answer must hold every event that Kafka acknowledged before its `asOf`, and every post acknowledged before
// the question. It may hold any other event that has been sent, since a write that failed may have happened.
import { readRedis } from "../../packages/sketch/src/hll/redis-format.ts";
import { registersOf } from "../../packages/sketch/src/testing/oracles.ts";
import { ERROR_RATE, type Event, startOf } from "./events.ts";

/** Up to here a count is exact. Above, it gets eight standard errors. */
const SPARSE_KEYS_MAX = 4000;
const DENSE_TOLERANCE = 0.05;
const PRECISION = 14;

/** In epoch milliseconds. All processes read one clock. */
export interface Moment {
  askedAt: number;
  asOf: number;
}

interface Counted {
  count: number;
  rows?: { group: { page: string }; start: string; count: number }[];
}

export class Checker {
  readonly events: Event[] = [];
  readonly violations: string[] = [];
  readonly judged = { count: 0, contains: 0, export: 0 };
  readonly #acknowledgedAt = new Map<Event, number>();
  readonly #strangers = { asked: 0, present: 0 };

  /** Call it before the first attempt to write them. */
  sending(events: readonly Event[]): void {
    this.events.push(...events);
  }

  acknowledged(events: readonly Event[], at = Date.now()): void {
    for (const event of events) this.#acknowledgedAt.set(event, at);
  }

  /** A count of the events that `matches` accepts, with rows by page and window if it has any. */
  judgeCount(what: string, matches: (event: Event) => boolean, answer: Counted, moment: Moment): void {
    this.#begin("count", what, moment);
    const sent = this.events.filter(matches);
    this.#judgeNumber(what, sent, answer.count, moment);
    if (!answer.rows) return;

    const cells = new Map<string, { events: Event[]; count: number }>();
    const cellOf = (page: string, start: string) => {
      const name = `${page.replace(/x+$/, "")} at ${start}`;
      return cells.get(name) ?? cells.set(name, { events: [], count: 0 }).get(name)!;
    };
    for (const event of sent) cellOf(event.page, startOf(event.window)).events.push(event);
    for (const { group, start, count } of answer.rows) cellOf(group.page, start).count += count;
    for (const [name, { events, count }] of cells) this.#judgeNumber(`row ${name}`, events, count, moment);
  }

  /** Register by register, so that a key still in flight can't stand in for a lost one. */
  judgeExport(what: string, matches: (event: Event) => boolean, value: Uint8Array, moment: Moment): void {
    this.#begin("export", what, moment);
    const sent = this.events.filter(matches);
    const [least, most] = [ranksOf(sent.filter((event) => this.#isDue(event, moment))), ranksOf(sent)];
    const ranks = readRedis(value);
    if (ranks.some((rank, at) => rank < least[at])) this.#violate(`${what} omits keys`, moment);
    if (ranks.some((rank, at) => rank > most[at])) this.#violate(`${what} invents keys`, moment);
  }

  /** `present` is for these events' keys, followed by keys that were never sent or asked for before. */
  judgeContains(events: readonly Event[], present: readonly boolean[], moment: Moment): void {
    this.#begin("contains", "a lookup", moment);
    const denied = events.filter((event, at) => present[at] !== true && this.#isDue(event, moment));
    if (denied.length > 0)
      this.#violate(
        `a lookup omits ${denied.length} keys, such as ${denied[0].key} (${denied[0].via})`,
        moment,
      );

    const strangers = present.slice(events.length);
    const asked = (this.#strangers.asked += strangers.length);
    const found = (this.#strangers.present += strangers.filter(Boolean).length);
    // A filter right at its error rate passes this bound less than once in a million runs.
    if (strangers.includes(true) && found > 10 + 2 * ERROR_RATE * asked)
      this.#violate(`lookups invent ${found} of ${asked} keys that were never sent`, moment);
  }

  #judgeNumber(what: string, sent: readonly Event[], count: number, moment: Moment): void {
    const due = sent.filter((event) => this.#isDue(event, moment)).length;
    const tolerance = sent.length > SPARSE_KEYS_MAX ? DENSE_TOLERANCE : 0;
    if (!(count >= due * (1 - tolerance)))
      this.#violate(`${what} omits keys: it is ${count}, and ${due} were due`, moment);
    if (count > sent.length * (1 + tolerance))
      this.#violate(`${what} invents keys: it is ${count}, and ${sent.length} were sent`, moment);
  }

  #isDue(event: Event, { askedAt, asOf }: Moment): boolean {
    return (this.#acknowledgedAt.get(event) ?? Infinity) < (event.via === "post" ? askedAt : asOf);
  }

  #begin(kind: keyof Checker["judged"], what: string, { asOf }: Moment): void {
    this.judged[kind]++;
    if (!(asOf <= Date.now())) this.violations.push(`${what} has an asOf that is not in the past: ${asOf}`);
  }

  #violate(problem: string, { askedAt, asOf }: Moment): void {
    this.violations.push(`${problem} (asked ${new Date(askedAt).toJSON()}, asOf ${new Date(asOf).toJSON()})`);
  }
}

export function ranksOf(events: readonly Event[]): Uint8Array {
  const hashes = events.map(({ hash }) => hash);
  return registersOf(hashes, PRECISION).map((register) => register >> 2);
}
