// Checks a whole output topic against the records that were sent. It knows nothing about processes or faults.
import kafkajs from "kafkajs";
import { type Forwarded, serialOf } from "./output.ts";
import type { Content, Sent } from "./records.ts";

export type Order = "$key" | false;

/** Returns the violations. `partitions` is the output topic's partition count. */
export function checkOutput(
  sent: readonly Sent[],
  output: readonly Forwarded[],
  { order, partitions }: { order: Order; partitions: number },
): string[] {
  const violations: string[] = [];
  const violate = (problem: string, record: object) =>
    violations.push(`${problem}: ${JSON.stringify(record)}`);
  /** A value that is the same for a record and its copies, and differs for all other records. */
  const eventOf = ({ id, key, serial }: Sent) => (id === undefined ? serial : order ? `${id} ${key}` : id);
  const partitionFor = javaPartitioner(partitions);

  const firsts = new Map<unknown, { serial: number; index: number }>();
  for (const [index, forwarded] of output.entries()) {
    const record = sent[serialOf(forwarded)];
    if (!record) violate("invents a record", forwarded);
    else if (firsts.has(eventOf(record))) violate("repeats an event", record);
    else firsts.set(eventOf(record), { serial: record.serial, index });

    if (record && contentOf(forwarded) !== contentOf(record))
      violate("changes a record", { record, forwarded });
    if (forwarded.key !== null && forwarded.partition !== partitionFor(forwarded.key))
      violate("misplaces a record", forwarded);
  }

  // Records with the same source partition and ordering key keep their order: when one is forwarded, every earlier one,
  // or a copy of it, has been forwarded. So among the copies within a source partition, only the first may come out.
  const reached = new Map<string, number>();
  for (const record of sent) {
    const first = firsts.get(eventOf(record));
    if (!first) {
      violate("drops an event", record);
      continue;
    }
    const shared = order && record.key !== null ? record.key : eventOf(record);
    const orderingGroup = `${record.region} ${record.partition} ${shared}`;
    const before = reached.get(orderingGroup) ?? -1;
    if (first.serial === record.serial && first.index <= before) violate("reorders a record", record);
    reached.set(orderingGroup, Math.max(before, first.index));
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
