import { ignoreUnavailable, Notifier, sleep } from "@sketchd/async";
import {
  decodeForwarderCommit,
  FORMAT_VERSION,
  REPORT_INTERVAL_MS,
  type SourceLease,
  toMetadata,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Stage } from "../stage.ts";

const PAUSE_MS = 1000;
// Both keep a report within Kafka's 4096 characters of metadata. Further rewinds follow once these are served.
const REWINDS_MAX = 24;
const PROBLEM_CHARS_MAX = 600;

/** Commits a shard's report to the forwarders' group, for status, routers and Kafka's tools. It lasts as long as a lease. */
export class Reporter {
  /** The last report that Kafka holds. A table that is opened afterwards can't rightly be behind it. */
  committed: pb.ForwarderCommit;
  readonly #lease: SourceLease;
  readonly #notifier = new Notifier();
  #latest: pb.ForwarderCommit.$Properties;
  #isDue = false;

  private constructor(lease: SourceLease, committed: pb.ForwarderCommit) {
    this.#lease = lease;
    this.committed = committed;
    this.#latest = { ...committed, problem: "" };
  }

  static async open({ ports }: Stage, lease: SourceLease): Promise<Reporter> {
    const metadata = (await ports.shards.committed()).get(lease.partition);
    return new Reporter(lease, metadata ? decodeForwarderCommit(metadata) : new pb.ForwarderCommit());
  }

  note(changes: pb.ForwarderCommit.$Properties): void {
    this.#latest = { ...this.#latest, ...changes };
    this.#isDue = true;
    this.#notifier.notify();
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await this.#notifier.until(() => this.#isDue, { signal, timeoutMs: REPORT_INTERVAL_MS });
      if (!signal.aborted) await this.#commit();
      await sleep(PAUSE_MS, signal);
    }
  }

  /** At a hand-over, so that status stays right while the shard has no owner. */
  async flush(): Promise<void> {
    if (this.#isDue && this.#lease.held()) await this.#commit();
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
    this.#isDue = false;
    await this.#lease
      .commit(position?.offset ?? 0, toMetadata(pb.ForwarderCommit.encode(report).finish()))
      .then(() => void (this.committed = report), ignoreUnavailable);
  }
}
