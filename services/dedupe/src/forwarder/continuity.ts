// Decides whether a shard can safely resume from its table. Routers can send lost batches again, but lost ids would let
// every copy pass.
import { describeDiscontinuity, type OutputTable, START_ANOTHER_STAGE } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Stage } from "../stage.ts";
import { REFUSAL_KEY } from "./row-keys.ts";

const STATE_LOST = `its state topic has lost records, so ${START_ANOTHER_STAGE}`;
const UNEXPLAINED_TRIM =
  "its routed topic was trimmed past its state, and its group has no commit to show that the state is whole; " +
  "if the state topic has lost nothing, delete the routed topic, and else give the stage another name and output";

/**
 * Moves the table's position past what the routed topic has lost, or returns why the shard must not resume. `sequence`
 * is the table's sequence number, and `report` is the shard's offset commit from before the table was opened.
 */
export async function ensureContinuity(
  { definition, ports, log }: Stage,
  table: OutputTable,
  sequence: number,
  report: pb.ForwarderCommit,
): Promise<string | undefined> {
  const [refusal] = await table.get([REFUSAL_KEY]);
  if (refusal) return Buffer.from(refusal).toString();

  const { position } = table;
  const discontinuity = await ports.routed.findDiscontinuity(position);
  const skips =
    discontinuity && discontinuity.cause !== "recreated" && discontinuity.to.offset > position.offset;
  // A forwarder trims only up to the position that it has reported. So if there is a report, someone else trimmed, and
  // the table is not stale. A shard that stalled on its first fetch has reported only its position.
  const mayHaveTrimmed = skips && report.sequence === 0 && report.position?.offset !== position.offset;
  if (sequence < report.sequence || (mayHaveTrimmed && position.offset === 0 && sequence === 0)) {
    // The refusal is stored in the table, because Kafka expires a consumer group's commits.
    await table.commit([[REFUSAL_KEY, Buffer.from(STATE_LOST)]], position);
    return STATE_LOST;
  }
  if (mayHaveTrimmed) return UNEXPLAINED_TRIM;
  if (discontinuity) {
    const reason = describeDiscontinuity(discontinuity);
    const fields = { dedupe: definition.name, shard: position.partition, reason };
    log.warn(fields, "the routed topic has lost records; routers will send again what is missing");
    await table.commit([], discontinuity.to);
  }
  return undefined;
}
