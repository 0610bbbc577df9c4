// Judges a whole output by the records that were sent. It knows nothing of processes or faults.
import kafkajs from "kafkajs";
import { type Forwarded, serialOf } from "./output.ts";
import type { Content, Sent } from "./records.ts";

export type Order = "$key" | false;

/** `partitions` is how many the output has. */
export function judgeOutput(
  sent: readonly Sent[],
  output: readonly Forwarded[],
  { order, partitions }: { order: Order; partitions: number },
): string[] {
  const violations: string[] = [];
  const violate = (problem: string, record: object) =>
    violations.push(`${problem}: ${JSON.stringify(record)}`);
  /** What a record shares with its copies, and with no other. */
  const eventOf = ({ id, key, serial }: Sent) => (id === undefined ? serial : order ? `${id} ${key}` : id);
  const partitionFor = javaPartitioner(partitions);

  const firsts = new Map<unknown, { serial: number; place: number }>();
  for (const [place, forwarded] of output.entries()) {
    const record = sent[serialOf(forwarded)];
    if (!record) violate("invents a record", forwarded);
    else if (firsts.has(eventOf(record))) violate("repeats an event", record);
    else firsts.set(eventOf(record), { serial: record.serial, place });

    if (record && contentOf(forwarded) !== contentOf(record))
      violate("changes a record", { record, forwarded });
    if (forwarded.key !== null && forwarded.partition !== partitionFor(forwarded.key))
      violate("misplaces a record", forwarded);
  }

  // A lane's records keep their order: by the time that one is forwarded, every earlier one or a copy of it has
  // been. So of the copies within a source partition, only the first may come out.
  const reached = new Map<string, number>();
  for (const record of sent) {
    const first = firsts.get(eventOf(record));
    if (!first) {
      violate("drops an event", record);
      continue;
    }
    const shared = order && record.key !== null ? record.key : eventOf(record);
    const lane = `${record.region} ${record.partition} ${shared}`;
    const before = reached.get(lane) ?? -1;
    if (first.serial === record.serial && first.place <= before) violate("reorders a record", record);
    reached.set(lane, Math.max(before, first.place));
  }
  return violations;
}

const contentOf = ({ key, value, headers, timestamp }: Content) =>
  JSON.stringify([key, value, headers, timestamp]);

function javaPartitioner(partitions: number): (key: string) => number {
  const choose = kafkajs.Partitioners.DefaultPartitioner();
  const partitionMetadata = Array.from({ length: partitions }, (_, partitionId) => ({ partitionId }));
  return (key) => choose({ partitionMetadata, message: { key: Buffer.from(key, "latin1") } });
}
