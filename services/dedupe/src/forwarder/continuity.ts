// Whether a shard can go on from its table. Lost parcels can be sent again; lost ids would let every copy pass.
import { describeDiscontinuity, type OutputTable, START_ANOTHER_STAGE } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Stage } from "../stage.ts";
import { REFUSAL_KEY } from "./row-keys.ts";

const STATE_LOST = `its state topic has lost records, so ${START_ANOTHER_STAGE}`;
const UNEXPLAINED_TRIM =
  "its routed topic was trimmed past its state, and its group has no commit to show that the state is whole; " +
  "if the state topic has lost nothing, delete the routed topic, and else give the stage another name and output";

/**
 * Moves the table past what the routed topic has lost, or returns why the shard must not go on. `steps` are the
 * table's, and `report` is what the group held before the table was opened.
 */
export async function ensureContinuity(
  { definition, ports, log }: Stage,
  table: OutputTable,
  steps: number,
  report: pb.ForwarderCommit,
): Promise<string | undefined> {
  const [refusal] = await table.get([REFUSAL_KEY]);
  if (refusal) return Buffer.from(refusal).toString();

  const { position } = table;
  const discontinuity = await ports.routed.findDiscontinuity(position);
  const skips =
    discontinuity && discontinuity.cause !== "recreated" && discontinuity.to.offset > position.offset;
  // A forwarder trims only what it has reported. So where there is a report, someone else has trimmed. A shard that
  // has waited from its first step on has reported only its position.
  const mayHaveTrimmed = skips && report.steps === 0 && report.position?.offset !== position.offset;
  if (steps < report.steps || (mayHaveTrimmed && position.offset === 0 && steps === 0)) {
    // Kafka forgets a group's commits, and the refusal must outlast them.
    await table.commit([[REFUSAL_KEY, Buffer.from(STATE_LOST)]], position);
    return STATE_LOST;
  }
  if (mayHaveTrimmed) return UNEXPLAINED_TRIM;
  if (discontinuity) {
    const fields = {
      dedupe: definition.name,
      shard: position.partition,
      reason: describeDiscontinuity(discontinuity),
    };
    log.warn(fields, "the routed topic has lost records; routers will send again what is missing");
    await table.commit([], discontinuity.to);
  }
  return undefined;
}
