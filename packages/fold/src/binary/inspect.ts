import type { RecordBatch } from "@sketchd/core";
import { Kernel } from "../kernel.ts";
import { Plan } from "../plan.ts";

/** A value as sketches see it: its text, or its members. An array has no nulls, and its objects have no members. */
export type Inspected = string | Inspected[] | { [name: string]: Inspected };

/** Reads every path of the one Avro or Protobuf record of `batch`. The event is unset if it is null or rejected. */
export function inspectRecord(
  batch: RecordBatch,
  each?: readonly string[],
): { event?: Inspected; reason?: string } {
  const result: { event?: Inspected; reason?: string } = {};
  const parents = [result as Record<string, Inspected>];
  let add: (value: Inspected) => void;
  const kernel: Kernel = new Kernel({
    onNode: (depth, start, length, isArray) => {
      const name = depth === 0 ? "event" : kernel.text(start, length);
      const list: Inspected[] = [];
      if (isArray) parents[depth]![name] = list;
      add = (value) => {
        if (isArray) list.push(value);
        else parents[depth + 1] = (parents[depth]![name] = value) as Record<string, Inspected>;
      };
    },
    onValue: (hasText, start, length) =>
      add(hasText ? kernel.text(start, length) : (Object.create(null) as Inspected)),
    onReject: () => (result.reason = kernel.schemas.reason),
  });
  if (each) new Plan(kernel).setEach(each);
  kernel.exports.discoverPaths();
  kernel.readBatch(batch, batch.next - 1);
  if (result.reason === undefined) kernel.exports.reportEvent();
  return result;
}
