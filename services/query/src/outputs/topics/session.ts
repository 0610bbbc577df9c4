import type { Catalog, Lease, Logger, LogReader, OutputDefinition, OutputTopic, Sketch } from "@sketchd/core";
import type { CountQuestion } from "../../questions/count.ts";
import type { Cluster } from "../../options.ts";
import type { RecordFormat } from "./records.ts";
import type { Sender } from "./sender.ts";

/** What an output runs on while one process owns it, and neither its topic nor the deltas have lost records. */
export interface Session {
  readonly definition: OutputDefinition;
  readonly sketch: Sketch;
  /** It has no `from` or `to`. */
  readonly question: CountQuestion;
  readonly cluster: Cluster;
  readonly catalog: Pick<Catalog, "deletionsAfter" | "lastDeletion">;
  readonly deltas: LogReader;
  /** Identifies the output's topic, and the internal topics that hold the sketch. */
  readonly topicIds: string;
  readonly topic: OutputTopic;
  readonly lease: Lease;
  readonly format: RecordFormat;
  readonly sender: Sender;
  /** The memory that each of the output's sets of groups may take. */
  readonly bytesMax: number;
  readonly signal: AbortSignal;
  readonly log: Logger;
  /** Repeats `attempt` through any failure that is not a bug, and logs those as stalls. It rejects once `signal` aborts. */
  readonly persist: <Result>(attempt: () => Promise<Result>) => Promise<Result>;
  /** Says that all records which were due at `time` have been sent. */
  readonly noteCurrent: (time: number) => void;
}
