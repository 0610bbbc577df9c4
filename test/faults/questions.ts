// Puts questions to the HTTP API, and hands every answer to the checker.
import { setTimeout as sleep } from "node:timers/promises";
import type { Checker } from "./checker.ts";
import { type Event, PAGES, startOf } from "./events.ts";
import type { Random } from "./random.ts";

const TIMEOUT_MS = 30_000;
const PAUSE_MS = 200;
/** Keeps an answer's rows under the limit. */
export const WINDOWS_MAX = 50;

/** The cells of one page or of all, in the windows [from, to). */
export interface Cells {
  page?: string;
  from: number;
  to: number;
}

/** Resolves with a 200, or with nothing where a client should try again. Any other status throws. */
export async function call(url: string, type?: string, body?: string) {
  const post = type && { method: "POST", headers: { "content-type": type }, body };
  const reply = await fetch(url, { ...post, signal: AbortSignal.timeout(TIMEOUT_MS) })
    .then(async (response) => ({ response, body: Buffer.from(await response.arrayBuffer()) }))
    .catch(() => undefined);
  if (!reply || reply.response.status === 503) return undefined;
  if (!reply.response.ok) throw new Error(`${new URL(url).pathname} answered ${reply.body}`);
  return reply;
}

/** Each method resolves with the answer that it had judged, or with nothing if it was refused. */
export class Asker {
  refused = 0;
  #strangers = 0;

  constructor(
    readonly checker: Checker,
    readonly url: () => string,
  ) {}

  /** Without cells, of the sketch `streamed`. */
  async count(cells?: Cells) {
    const { what, path, matches } = choose("count", cells);
    const [askedAt, reply] = await this.#ask(cells ? `${path}&by=page&step=1h` : path);
    if (!reply) return undefined;
    const { asOf, ...answer } = JSON.parse(`${reply.body}`);
    this.checker.judgeCount(what, matches, answer, { askedAt, asOf: Date.parse(asOf) });
    return answer;
  }

  async export(cells?: Cells) {
    const { what, path, matches } = choose("export", cells);
    const [askedAt, reply] = await this.#ask(`${path}&format=redis`);
    if (!reply) return undefined;
    const asOf = Date.parse(reply.response.headers.get("sketchd-as-of")!);
    this.checker.judgeExport(what, matches, reply.body, { askedAt, asOf });
    return reply.body;
  }

  async contains(events: readonly Event[], strangers: number) {
    const keys = events.map(({ key }) => key);
    while (keys.length < events.length + strangers) keys.push(`stranger-${this.#strangers++}`);
    const [askedAt, reply] = await this.#ask("seen/contains", "application/json", JSON.stringify({ keys }));
    if (!reply) return undefined;
    const { present, asOf } = JSON.parse(`${reply.body}`);
    this.checker.judgeContains(events, present, { askedAt, asOf: Date.parse(asOf) });
    return present;
  }

  async #ask(path: string, type?: string, body?: string) {
    const askedAt = Date.now();
    const reply = await call(`${this.url()}/v1/sketches/${path}`, type, body);
    if (!reply) this.refused++;
    return [askedAt, reply] as const;
  }
}

function choose(question: string, cells?: Cells) {
  if (!cells) {
    const matches = ({ via }: Event) => via === "topic";
    return { what: `the ${question} of streamed`, path: `streamed/${question}?`, matches };
  }
  const { page, from, to } = cells;
  const query = new URLSearchParams({
    from: startOf(from),
    to: startOf(to),
    ...(page && { "where.page": page }),
  });
  return {
    what: `the ${question} of ${page ? `page ${PAGES.indexOf(page)}` : "all pages"} in windows [${from}, ${to})`,
    path: `visitors/${question}?${query}`,
    matches: (event: Event) => event.window >= from && event.window < to && (!page || event.page === page),
  };
}

/** Mostly about recent events, and often of one shard only, which may answer while others are down. */
export async function keepAsking(asker: Asker, random: Random, signal: AbortSignal): Promise<void> {
  const { events } = asker.checker;
  const recent = (among: number) => events[events.length - 1 - random.below(Math.min(among, events.length))];
  const around = ({ window }: Event, reach: number) => ({
    from: Math.max(0, window - reach),
    to: window + 2,
  });
  const ofPage = (event: Event, reach: number) => ({ page: event.page, ...around(event, reach) });
  const sample = () => Array.from({ length: 200 }, () => random.pick(events));
  const questions = [
    () => asker.count(ofPage(recent(100), WINDOWS_MAX)),
    () => asker.count(ofPage(recent(Infinity), WINDOWS_MAX)),
    () => asker.count(around(recent(100), 5)),
    () => asker.export(ofPage(recent(100), 1)),
    () => asker.export(ofPage(recent(3000), 1)),
    () => asker.contains([recent(100)], 0),
    () => asker.contains([...events.slice(-1000), ...sample()], 50),
    () => (random.below(10) === 0 ? asker.export() : asker.count()),
  ];
  while (!signal.aborted) {
    await sleep(PAUSE_MS);
    if (events.length > 0) await random.pick(questions)();
  }
}
