// Regions for tests, and a standalone process that gets all their events. Each region must end up equal to it.
import { sleep } from "@sketchd/async";
import { apiAt, asMessages, type Scope, type Sketchd, tempDir, uniqueName, until } from "../support/index.ts";

const HOUR_MS = 3_600_000;
const START_MS = Date.parse("2026-03-01T10:00:00Z");
const HOURS = [0, 1, 2];
/** Each page has a quarter of the events of the one before, so some cells are dense and some sparse. */
const PAGES = [0, 1, 2, 3, 4];
const KEYS_PER_QUESTION = 100_000;

export const SKETCHES = {
  visitors: { source: "clicks", type: "hll", key: "user", by: ["page"], window: "1h" },
  seen: { source: "clicks", type: "bloom", key: "id" },
};

/** An event is a function of its number, so two regions that get the same numbers get copies. */
export function clicks(from: number, to: number) {
  return Array.from({ length: to - from }, (_, index) => {
    const id = from + index;
    const page = PAGES.findLast((each) => id % 4 ** each === 0);
    return { id, user: `u${id % 100_003}`, page: `/${page}`, ts: START_MS + HOURS[id % 3] * HOUR_MS };
  });
}

/** A region's Kafka cluster. Its peers connect through `linkBrokers`, if that is set. */
interface RegionCluster {
  brokers: string[];
  linkBrokers?: string[];
}

type World = Awaited<ReturnType<typeof createWorld>>;
export type Region = Awaited<ReturnType<World["region"]>>;

export async function createWorld(scope: Scope, sketches: object = SKETCHES) {
  const start = (role: string, config: object, dataDir = tempDir()) => scope.start(role, { config, dataDir });

  const standalone = apiAt(
    (await start("serve", { sources: { clicks: { time: "ts" } }, sketches: SKETCHES })).url,
  );
  const ids = new Set<number>();
  async function remember(events) {
    for (const { id } of events) ids.add(id);
    await standalone.post("clicks", events);
  }

  async function region(name: string, { brokers, linkBrokers = brokers }: RegionCluster) {
    let topics = await scope.connect(brokers);
    const prefix = uniqueName(name);
    const config = {
      region: name,
      kafka: { brokers, prefix, shards: 2 },
      peers: {},
      sources: { clicks: { topic: await topics.create(2), time: "ts" } },
      sketches: { ...sketches },
    };
    let dataDir = tempDir();

    const self = {
      name,
      config,
      topics: () => topics,
      address: { brokers: linkBrokers, prefix },
      deltas: `${prefix}-deltas`,
      server: undefined as Sketchd,
      api: undefined as ReturnType<typeof apiAt>,
      /** For each batch that was sent: when Kafka acknowledged it, and some of its keys. */
      sent: [] as { at: number; keys: number[] }[],

      startRole: (role: string) => start(role, config),
      /** Starts `serve`, or starts it again with the configuration as it is now. */
      async serve() {
        await self.server?.stop();
        self.server = await start("serve", config, dataDir);
        self.api = apiAt(self.server.url);
      },
      async send(events) {
        await topics.send(config.sources.clicks.topic, asMessages(events));
        self.sent.push({ at: Date.now(), keys: events.slice(-10).map(({ id }) => id) });
        await remember(events);
      },
      async post(events) {
        await self.api.post("clicks", events);
        await remember(events);
      },
      /** Resolves once `asOf`, and the watermarks of these peers, have passed the time of this call. */
      async caughtUp(...peers: { name: string }[]) {
        const now = Date.now();
        await self.api.caughtUp();
        for (const peer of peers) {
          await until(async () => {
            const { sketches } = await self.api.status();
            return Object.keys(config.sketches).every(
              (each) => Date.parse(sketches[each].peers[peer.name]) > now,
            );
          }, `${name} to catch up with ${peer.name}`);
        }
      },
      stateCopies: () => self.server.logs.filter(({ msg }) => msg === "copying the peer's state"),

      /** Deletes all deltas so far, as a merger does after a day. Adding a sketch forces the checkpoint for that. */
      async trim() {
        await self.api.caughtUp();
        const ends = [];
        for (const { partition, high } of await topics.admin.fetchTopicOffsets(self.deltas))
          ends[partition] = Number(high);
        const spare = uniqueName("spare");
        config.sketches[spare] = { source: "clicks", type: "hll", key: "page" };
        await self.serve();
        delete config.sketches[spare];
        await until(
          async () =>
            (await self.api.status()).shards.every((each) => each.checkpointOffset >= ends[each.shard]),
          `checkpoints in ${name}`,
        );
        const partitions = ends.map((end, partition) => ({ partition, offset: `${end}` }));
        await topics.admin.deleteTopicRecords({ topic: self.deltas, partitions });
        const kept = await topics.admin.fetchTopicOffsets(self.deltas);
        for (const { partition, low } of kept) expect(Number(low)).toBe(ends[partition]);
      },
      /** Destroys the region's disk and topics, its source included. */
      async destroy() {
        await self.server.stop();
        const lost = [config.sources.clicks.topic, self.deltas, `${prefix}-state`, `${prefix}-catalog`];
        await topics.remove(...lost);
        // kafkajs would go on asking for the deleted topics.
        topics = await scope.connect(brokers);
        config.sources.clicks.topic = await topics.create(2);
        dataDir = tempDir();
      },
    };
    return self;
  }

  return {
    region,
    /** Expects every cell to equal the standalone process's, byte for byte, and every key to be found. */
    async expectEverythingIn(...regions: { api: ReturnType<typeof apiAt> }[]) {
      const expected = await cellsOf(standalone);
      for (const { api } of regions) {
        expect(await cellsOf(api)).toEqual(expected);
        expect((await found(api, "seen", [...ids])).length).toBe(ids.size);
      }
    },
  };
}

/** Makes each region a peer of all the others, from its next start. */
export function join(...regions: Region[]): void {
  for (const region of regions)
    for (const peer of regions) if (peer !== region) region.config.peers[peer.name] = peer.address;
}

async function cellsOf(api): Promise<Record<string, string>> {
  const cells = {};
  for (const hour of HOURS) {
    const from = START_MS + hour * HOUR_MS;
    for (const page of PAGES) {
      const cell = `where.page=/${page}&from=${from}&to=${from + HOUR_MS}`;
      cells[cell] = (await api.export("visitors", cell)).toString("base64");
    }
  }
  return cells;
}

export async function found(api, sketch: string, keys: unknown[]): Promise<unknown[]> {
  const pages = [];
  for (let at = 0; at < keys.length; at += KEYS_PER_QUESTION) {
    const page = keys.slice(at, at + KEYS_PER_QUESTION);
    const { present } = await api.contains(sketch, page);
    pages.push(page.filter((_, index) => present[index]));
  }
  return pages.flat();
}

/** Repeats a step in the background. The function that it returns stops that, and throws if a step threw. */
export function repeat(step: () => Promise<unknown>, pauseMs = 50): () => Promise<void> {
  let stopped = false;
  const running = (async () => {
    while (!stopped) await step().then(() => sleep(pauseMs));
  })();
  running.catch(() => {});
  return () => ((stopped = true), running);
}

/** Keeps looking up a peer's keys, and checks that each answer has all keys from before the peer's watermark. */
export function checkWatermarks(region: Region, peer: Region): () => Promise<void> {
  let checked = 0;
  async function check() {
    const sent = peer.sent.flatMap(({ at, keys }) => keys.map((key) => ({ at, key })));
    if (sent.length === 0) return;
    const keys = sent.map(({ key }) => key);
    // A region that has just started has yet to catch up with its topic.
    const answer = await region.api.contains("seen", keys, undefined, { partial: true }).catch((error) => {
      if (checked > 0 || !error.message.includes("catching_up")) throw error;
    });
    const covered = sent.filter(({ at }) => at < Date.parse(answer?.peers[peer.name]));
    expect(covered.filter((_, index) => !answer.present[index])).toEqual([]);
    checked += covered.length;
  }
  const stop = repeat(check, 20);
  return async () => {
    await stop();
    await check();
    expect(checked).toBeGreaterThan(0);
  };
}
