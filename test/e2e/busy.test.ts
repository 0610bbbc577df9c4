// A burst of requests on real Kafka, while other processes keep every core busy.
import { spawn } from "node:child_process";
import { request } from "node:http";
import { availableParallelism } from "node:os";
import { text } from "node:stream/consumers";
import {
  apiAt,
  describeWith,
  peakMib,
  processesPerTest,
  sharedKafka,
  uniqueName,
  until,
} from "../support/index.ts";
import { tethered } from "../support/server-process.ts";

const POSTS = 1000;
const QUESTIONS = 2000;
const IDS_PER_POST = 20;
const PAGES = 5;
const MEMORY_MIB = 512;
/** The sum of the pools in services/query/src/shards/merger-pool.ts. */
const CONNECTIONS_MAX = 77;

const configOf = () => ({
  kafka: { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 2 },
  sources: { clicks: {} },
  sketches: {
    visitors: { source: "clicks", type: "hll", key: "user", by: ["page"] },
    users: { source: "clicks", type: "bitmap", key: "user", by: ["page"] },
    seen: { source: "clicks", type: "bloom", key: "user", capacity: 100_000 },
  },
});

const QUESTION_PATHS = ["visitors/count", "visitors/count?by=page", "users/count", "seen/contains?key=7"];

async function whileCoresAreBusy<Result>(work: () => Promise<Result>): Promise<Result> {
  const hogs = Array.from({ length: availableParallelism() }, () =>
    spawn(...tethered(["sh", "-c", "while :; do :; done"]), { detached: true }),
  );
  return work().finally(() => hogs.forEach((hog) => hog.stdin.destroy()));
}

/** Sends a request on a connection of its own. Resolves with "ok", or with what went wrong. */
function outcomeOf(url: string, body?: string): Promise<string> {
  const post = body && { method: "POST", headers: { "content-type": "application/x-ndjson" } };
  return new Promise((resolve) => {
    request(url, { agent: false, ...post }, (response) =>
      resolve(text(response).then((answer) => (response.statusCode === 200 ? "ok" : answer))),
    )
      .on("error", ({ message }) => resolve(message))
      .end(body);
  });
}

function eventsOf(post: number): string {
  const users = Array.from({ length: IDS_PER_POST }, (_, index) => post * IDS_PER_POST + index);
  return users.map((user) => JSON.stringify({ user, page: `/${user % PAGES}` })).join("\n");
}

function burst(url: string): Promise<string[]> {
  const outcomes = Array.from({ length: POSTS + QUESTIONS }, (_, index) =>
    index % 3 === 0
      ? outcomeOf(`${url}/v1/sources/clicks/events`, eventsOf(index / 3))
      : outcomeOf(`${url}/v1/sketches/${QUESTION_PATHS[index % QUESTION_PATHS.length]}`),
  );
  return Promise.all(outcomes);
}

const socketsOf = ({ url }) => apiAt(url).metric('nodejs_active_resources{type="TCPSocketWrap"}');

describeWith(["kafka"], "1,000 posts and 2,000 questions at once, on busy cores", () => {
  const start = processesPerTest();

  test.each([
    ["a query process and a merger", ["query", "merger"]],
    ["one process with every role", ["serve"]],
  ])("are all served by %s, and no session lapses", async (_name, roles) => {
    const options = { config: configOf(), args: ["--memory", `${MEMORY_MIB}MB`] };
    const processes = await Promise.all(roles.map((role) => start(role, options)));
    const [query, merger] = processes;
    const api = apiAt(query.url);
    await until(() => api.count("users"), "an answer");
    const socketsBefore = merger && (await socketsOf(merger));

    const outcomes = await whileCoresAreBusy(() => burst(query.url));

    expect([...new Set(outcomes)]).toEqual(["ok"]);
    expect(await api.count("users")).toMatchObject({ count: POSTS * IDS_PER_POST, exact: true });
    const logged = processes.flatMap(({ logs }) => logs.map(({ msg }) => msg));
    expect(logged.filter((line) => /lost its partitions|released the shard|restoring/.test(line))).toEqual(
      [],
    );
    for (const { pid } of processes) expect(peakMib(pid)).toBeLessThan(1.2 * MEMORY_MIB);
    // Connections are kept alive, so those that are open now are all that the burst needed.
    if (merger) expect((await socketsOf(merger)) - socketsBefore).toBeLessThanOrEqual(CONNECTIONS_MAX);
  });
});
