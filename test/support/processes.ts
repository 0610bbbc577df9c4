import { Semaphore } from "async-mutex";
import { sharedKafka } from "./kafka/broker.ts";
import { type Sketchd, type SketchdOptions, startSketchd } from "./sketchd.ts";
import { connectTopics } from "./topics.ts";

/** More concurrent tests in one suite would starve the shared broker on two cores. */
const scopePermits = new Semaphore(3);

export type Scope = ReturnType<typeof createScope>;

/** Starts processes and Kafka clients, and ends all of them at `close`. It can be used again afterwards. */
export function createScope() {
  const cleanUps: (() => Promise<unknown>)[] = [];
  return {
    start(command: string, options: SketchdOptions): Promise<Sketchd> {
      const starting = startSketchd(command, options);
      cleanUps.push(async () => (await starting).kill());
      return starting;
    },
    /** Concurrent tests can't share a client: kafkajs fails all calls while any topic that it has used is missing. */
    async connect(brokers = sharedKafka().brokers) {
      const topics = await connectTopics(brokers);
      cleanUps.push(topics.close);
      return topics;
    },
    close: () => Promise.allSettled(cleanUps.splice(0).map((cleanUp) => cleanUp())),
  };
}

/** Wraps a test that starts processes. Unlike `afterEach`, this also cleans up after a concurrent test. */
export function withScope(body: (scope: Scope) => Promise<void>): Promise<void> {
  const scope = createScope();
  return scopePermits.runExclusive(() => body(scope).finally(scope.close));
}

/** `startSketchd` for a suite of serial tests. Its processes are killed after each test. */
export function processesPerTest(): Scope["start"] {
  const scope = createScope();
  afterEach(scope.close);
  return scope.start;
}
