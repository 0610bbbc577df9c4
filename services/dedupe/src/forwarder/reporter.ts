import { ignoreUnavailable, Notifier, sleep } from "@sketchd/async";
import {
  decodeForwarderCommit,
  FORMAT_VERSION,
  partitionKey,
  REPORT_INTERVAL_MS,
  type SourceLease,
  toMetadata,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Stage } from "../stage.ts";

const COMMIT_INTERVAL_MS_MIN = 1000;
// These keep a report within Kafka's 4096 characters of commit metadata. Further rewinds wait for a later report.
const REWINDS_MAX = 24;
const PROBLEM_CHARS_MAX = 600;

/**
 * Reports a shard's progress as an offset commit of the forwarders' consumer group, where status, the routers and
 * Kafka's tools read it. A reporter lasts as long as the lease, across forwarders that fail.
 */
export class Reporter {
  /** The last report that Kafka has stored. A table that is opened later and is behind it has lost records. */
  committed: pb.ForwarderCommit;
  readonly #lease: SourceLease;
  readonly #notifier = new Notifier();
  #latest: pb.ForwarderCommit.$Properties;
  #isDirty = false;

  private constructor(lease: SourceLease, committed: pb.ForwarderCommit) {
    this.#lease = lease;
    this.committed = committed;
    this.#latest = { ...committed, problem: "" };
  }

  static async open({ ports }: Stage, lease: SourceLease): Promise<Reporter> {
    const metadata = (await ports.shards.committed()).get(partitionKey(lease))?.metadata;
    return new Reporter(lease, metadata ? decodeForwarderCommit(metadata) : new pb.ForwarderCommit());
  }

  update(changes: pb.ForwarderCommit.$Properties): void {
    this.#latest = { ...this.#latest, ...changes };
    this.#isDirty = true;
    this.#notifier.notify();
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await this.#notifier.until(() => this.#isDirty, { signal, timeoutMs: REPORT_INTERVAL_MS });
      if (!signal.aborted) await this.#commit();
      await sleep(COMMIT_INTERVAL_MS_MIN, signal);
    }
  }

  /** Commits a last time as the lease ends, so that status stays accurate while the shard has no owner. */
  async flush(): Promise<void> {
    if (this.#isDirty && this.#lease.held()) await this.#commit();
  }

  async #commit(): Promise<void> {
    const { rewinds, problem, position } = this.#latest;
    const report = new pb.ForwarderCommit({
      ...this.#latest,
      version: FORMAT_VERSION,
      reportedAt: Date.now(),
      rewinds: rewinds?.slice(0, REWINDS_MAX),
      problem: problem?.slice(0, PROBLEM_CHARS_MAX),
    });
    this.#isDirty = false;
    await this.#lease
      .commit(position?.offset ?? 0, toMetadata(pb.ForwarderCommit.encode(report).finish()))
      .then(() => void (this.committed = report), ignoreUnavailable);
  }
}
