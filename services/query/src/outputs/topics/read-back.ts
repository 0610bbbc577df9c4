import { TimeSlice } from "@sketchd/async";
import type { SentRecord } from "./records.ts";
import type { Session } from "./session.ts";

/** Allows for the clock of the process that sent a record being behind those of the mergers. */
const CLOCK_SLACK_MS = 5 * 60_000;

/** Reads the output's records of the steps that end after `time`, and perhaps others. None is sent before it ends. */
export async function* readBack(session: Session, time: number): AsyncGenerator<SentRecord[]> {
  const { topic, format, sender, signal } = session;
  await sender.flush();
  const slice = new TimeSlice();
  for await (const records of topic.readSince(time - CLOCK_SLACK_MS, signal)) {
    const sent: SentRecord[] = [];
    for (const record of records) {
      const parsed = format.parse(record);
      if (parsed) sent.push(parsed);
      if (slice.isOver) await slice.next();
    }
    yield sent;
  }
}
