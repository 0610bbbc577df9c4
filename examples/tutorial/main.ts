// The producer and the consumer of docs/tutorial.md, so that the tutorial needs no Kafka tools.
import kafkajs from "kafkajs";

const USAGE = "Usage: main.ts produce FIRST LAST | main.ts count TOPIC";
const TOPIC = "pageviews";
const PAGES = ["/", "/search", "/", "/shoes", "/", "/search", "/", "/", "/shoes", "/", "/search", "/cart"];
const VIEWS_PER_USER = 5;
const BATCH_EVENTS = 1000;
const MINUTES_PER_DAY = 24 * 60;
/** `count` stops when the topic has been silent for this long. */
const IDLE_MS = 3000;

const kafka = new kafkajs.Kafka({ brokers: ["127.0.0.1:9092"], logLevel: kafkajs.logLevel.NOTHING });

/** The same number always gives the same id, user and page. The time is within the last day. */
function pageView(number: number): string {
  return JSON.stringify({
    id: `e${number}`,
    user: `user-${Math.ceil(number / VIEWS_PER_USER)}`,
    page: PAGES[number % PAGES.length],
    ts: new Date(Date.now() - (number % MINUTES_PER_DAY) * 60_000),
  });
}

async function produce(first: number, last: number): Promise<void> {
  const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  await producer.connect();
  for (let from = first; from <= last; from += BATCH_EVENTS) {
    const length = Math.min(BATCH_EVENTS, last - from + 1);
    const messages = Array.from({ length }, (_, index) => ({ value: pageView(from + index) }));
    await producer.send({ topic: TOPIC, messages });
  }
  await producer.disconnect();
  console.log(`Produced ${last - first + 1} events to ${TOPIC}, such as\n${pageView(first)}`);
}

/** Counts a topic's committed records and their distinct ids. kafkajs reads with `read_committed` by default. */
async function count(topic: string): Promise<void> {
  const consumer = kafka.consumer({ groupId: `tutorial-count-${Date.now()}`, maxWaitTimeInMs: 250 });
  const ids: string[] = [];
  let idle: NodeJS.Timeout | undefined;
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    autoCommit: false,
    eachMessage: async ({ message }) => {
      ids.push((JSON.parse(String(message.value)) as { id: string }).id);
      idle?.refresh();
    },
  });
  await new Promise((resolve) => (idle = setTimeout(resolve, IDLE_MS)));
  await consumer.disconnect();
  console.log(`${topic} has ${ids.length} records with ${new Set(ids).size} distinct ids`);
}

const [command, ...args] = process.argv.slice(2);
const [first = NaN, last = NaN] = args.map(Number);
if (command === "produce" && first >= 0 && first <= last) await produce(first, last);
else if (command === "count" && args[0]) await count(args[0]);
else {
  console.error(USAGE);
  process.exitCode = 1;
}
