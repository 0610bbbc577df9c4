import { Notifier } from "@sketchd/async";
import { listAt, type Log, type LogRecord, positionAt, SketchdError, UNKNOWN_EPOCH } from "@sketchd/core";

/**
 * A log for a merger that is never restarted. It hands each record to its partition's one reader, and then forgets it.
 * Its memory is bounded because a post waits until its deltas are applied.
 */
export function relayLog(): Log {
  const unread = new Map<number, LogRecord[]>();
  const ends = new Map<number, number>();
  const notifier = new Notifier();
  const endOf = (partition: number): number => ends.get(partition) ?? 0;

  return {
    id: "",
    append(partition, values) {
      const [records, appendTime] = [listAt(unread, partition), Date.now()];
      let offset = endOf(partition);
      for (const value of values) records.push({ offset: offset++, epoch: UNKNOWN_EPOCH, appendTime, value });
      ends.set(partition, offset);
      notifier.notify();
      return Promise.resolve(offset);
    },
    async *read({ partition, offset }, signal) {
      const records = listAt(unread, partition);
      if (offset !== endOf(partition) - records.length)
        throw new SketchdError("unreadable", `shard ${partition} has failed, and its deltas were not kept`);
      while (await notifier.until(() => records.length > 0, { signal }))
        yield { records: records.splice(0), next: positionAt(partition, endOf(partition)) };
    },
    findDiscontinuity: () => Promise.resolve(undefined),
    ends: (partitions) => Promise.resolve(partitions.map(endOf)),
    release: () => Promise.resolve(),
  };
}
