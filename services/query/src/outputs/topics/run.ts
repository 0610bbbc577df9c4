// Runs the outputs that write to topics. Each has one owner among the query processes.
import { memory, retry, sleep, together } from "@sketchd/async";
import {
  type Catalog,
  DiscontinuityError,
  type Lease,
  type Logger,
  type LogReader,
  type OutputDefinition,
  type OutputTopic,
  SketchdError,
  throttled,
} from "@sketchd/core";
import { findNamed } from "../../errors.ts";
import type { QueryOptions } from "../../options.ts";
import { questionOfOutput } from "../question.ts";
import { OutputMetrics } from "./metrics.ts";
import { RecordFormat } from "./records.ts";
import { Sender } from "./sender.ts";
import type { Session } from "./session.ts";
import { runSteps } from "./steps.ts";
import { runThreshold } from "./threshold.ts";

const WATCH_EVERY_MS = 5000;
const BACKOFF_MS = { first: 50, longest: 1000 };
/** The part of `--memory` that each of an output's sets of groups may take. */
const MEMORY_SHARE = 1 / 32;

interface OutputsOptions extends Pick<
  QueryOptions,
  "layout" | "shards" | "sketches" | "outputs" | "outputTopics" | "registry" | "log"
> {
  readonly catalog: Catalog;
  readonly deltas: LogReader;
  readonly destination: string;
}

/** Returns once `signal` aborts. Only a bug, or a missing ACL at the start, makes it reject. */
export function runOutputs(options: OutputsOptions, signal: AbortSignal): Promise<void> {
  const metrics = new OutputMetrics(options.registry);
  const tasks = Array.from(options.outputTopics ?? [], ([name, topic]) => {
    const definition = options.outputs.find((each) => each.name === name)!;
    const runner = new Runner(options, definition, topic, metrics);
    return (stop: AbortSignal) => topic.run((lease) => runner.run(lease), stop);
  });
  return together(signal, tasks);
}

class Runner {
  readonly #options: OutputsOptions;
  readonly #definition: OutputDefinition;
  readonly #topic: OutputTopic;
  readonly #metrics: ReturnType<OutputMetrics["of"]>;
  readonly #log: Logger;

  constructor(
    options: OutputsOptions,
    definition: OutputDefinition,
    topic: OutputTopic,
    metrics: OutputMetrics,
  ) {
    this.#options = options;
    this.#definition = definition;
    this.#topic = topic;
    this.#metrics = metrics.of(definition.name);
    this.#log = throttled(options.log);
  }

  async run(lease: Lease): Promise<void> {
    const output = this.#definition.name;
    this.#log.info({ output }, "running the output");
    this.#metrics.currentAt = Date.now();
    for (let hasLostDeltas = false; !lease.signal.aborted;) {
      try {
        await this.#runSession(lease, hasLostDeltas);
      } catch (error) {
        if (!(error instanceof SketchdError)) throw error;
        if (lease.signal.aborted) break;
        hasLostDeltas ||= error instanceof DiscontinuityError;
        this.#log.warn({ output, reason: error.message, stalled: true }, "the output starts over");
        await sleep(BACKOFF_MS.longest, lease.signal);
      }
    }
    this.#metrics.currentAt = undefined;
    this.#log.info({ output }, "released the output");
  }

  /** Returns only if the lease ends. */
  async #runSession(lease: Lease, hasLostDeltas: boolean): Promise<void> {
    const topicId = await this.#persist(() => this.#topic.identify(), lease.signal);
    await together(lease.signal, [
      async (signal) => {
        const session = this.#sessionOf(lease, topicId, signal);
        await session.sender.fence();
        const { series } = session.question;
        await (series ? runSteps(session, series, hasLostDeltas) : runThreshold(session));
      },
      (signal) => this.#watchTopic(topicId, signal),
    ]);
  }

  #sessionOf(lease: Lease, topicId: string, signal: AbortSignal): Session {
    const { sketches, catalog, deltas, destination } = this.#options;
    const [definition, topic] = [this.#definition, this.#topic];
    const persist: Session["persist"] = (attempt) => this.#persist(attempt, signal);
    return {
      definition,
      sketch: findNamed("sketch", sketches, definition.sketch),
      question: questionOfOutput(definition),
      cluster: this.#options,
      catalog,
      deltas,
      topicIds: `${topicId} ${destination}`,
      topic,
      lease,
      format: new RecordFormat(definition.name, definition.by),
      sender: new Sender({ topic, lease, signal, persist, onSent: this.#metrics.countRecords }),
      bytesMax: memory.limitBytes * MEMORY_SHARE,
      signal,
      log: this.#log,
      persist,
      noteCurrent: (time) => (this.#metrics.currentAt = time),
    };
  }

  async #watchTopic(topicId: string, signal: AbortSignal): Promise<void> {
    for (await sleep(WATCH_EVERY_MS, signal); !signal.aborted; await sleep(WATCH_EVERY_MS, signal)) {
      if ((await this.#persist(() => this.#topic.identify(), signal)) === topicId) continue;
      throw new SketchdError(
        "unavailable",
        `topic ${this.#definition.topic} was recreated, or has new partitions`,
      );
    }
  }

  /** Even a refused question is tried again, since an operator or the passing of time may remove its cause. */
  #persist<Result>(attempt: () => Promise<Result>, signal: AbortSignal): Promise<Result> {
    const asRetriable = (cause: unknown): never => {
      throw cause instanceof SketchdError ? new SketchdError("unavailable", cause.message, { cause }) : cause;
    };
    const onRetry = ({ message: reason }: SketchdError): void =>
      this.#log.warn({ output: this.#definition.name, reason, stalled: true }, "cannot send its records yet");
    if (signal.aborted) return Promise.reject(new SketchdError("unavailable", "the output was stopped"));
    return retry(() => attempt().catch(asRetriable), { signal, backoffMs: BACKOFF_MS, onRetry });
  }
}
