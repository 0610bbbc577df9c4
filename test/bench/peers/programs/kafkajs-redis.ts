// Users by page and hour in Redis. Users gather by key, go out as one pipeline with a PFADD for each key, and only
// then are their offsets committed. It keeps no filter of event ids, since Redis has one only with a module.
import { Redis } from "ioredis";
import kafkajs from "kafkajs";
import { decompressFrameSync } from "lz4-napi";
import { BROKER, serveCommands } from "./commands.ts";

const HOUR_MS = 3_600_000;
const EVENTS_PER_FLUSH = 250_000;

const { CompressionCodecs, CompressionTypes, Kafka, logLevel } = kafkajs;
CompressionCodecs[CompressionTypes.LZ4] = () => ({ decompress: decompressFrameSync });

const redis = new Redis(Number(process.argv[2]), "127.0.0.1");
const kafka = new Kafka({ brokers: [BROKER], logLevel: logLevel.NOTHING });

await serveCommands(async (groupId, topic, events) => {
  const consumer = kafka.consumer({ groupId, maxWaitTimeInMs: 100 });
  const offsets = new Map<number, string>();
  const hours = new Map<number, Map<string, string[]>>();
  let [read, flushed] = [0, 0];
  let finish: () => void;

  function add(value: Buffer): void {
    const { ts, page, user_id } = JSON.parse(value.toString());
    const hour = Math.floor(Date.parse(ts) / HOUR_MS);
    let pages = hours.get(hour);
    if (!pages) hours.set(hour, (pages = new Map()));
    const users = pages.get(page);
    if (users) users.push(user_id);
    else pages.set(page, [user_id]);
  }

  async function flush(): Promise<void> {
    const pipeline = redis.pipeline();
    for (const [hour, pages] of hours) {
      for (const [page, users] of pages) pipeline.pfadd(`${page}:${hour * HOUR_MS}`, users);
    }
    hours.clear();
    for (const [error] of await pipeline.exec()) if (error) throw error;
    await consumer.commitOffsets(
      Array.from(offsets, ([partition, offset]) => ({ topic, partition, offset })),
    );
    flushed = read;
  }

  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  const running = consumer.run({
    autoCommit: false,
    async eachBatch({ batch }) {
      for (const { value } of batch.messages) add(value);
      read += batch.messages.length;
      offsets.set(batch.partition, `${Number(batch.lastOffset()) + 1}`);
      if (read - flushed >= EVENTS_PER_FLUSH || read === events) await flush();
      if (flushed === events) finish();
    },
  });
  consumer.pause([{ topic }]);
  await running;

  return {
    run: () =>
      new Promise((resolve, reject) => {
        finish = resolve;
        consumer.on(consumer.events.CRASH, ({ payload }) => reject(payload.error));
        consumer.resume([{ topic }]);
      }),
    async close() {
      await consumer.disconnect();
      await redis.flushall();
    },
  };
});
