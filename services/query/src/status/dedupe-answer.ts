import { z } from "zod";

const count = z.number().int().nullable();

export const dedupeAnswer = z.object({
  lag: count.describe("Offsets of the source, in all its regions, still to be routed."),
  routedLag: count.describe("Records of the routed topic still to be judged."),
  forwarded: count,
  duplicate: count,
  idless: count,
  lost: count.describe("Source offsets that Kafka deleted before they were read."),
  ids: count.describe("Ids held."),
  lastLoss: z
    .object({ noticedAt: z.iso.datetime(), cause: z.enum(["deleted", "recreated"]), detail: z.string() })
    .optional()
    .describe("The output lacks events, or is likely to."),
  problems: z.array(z.string()).describe("Why some or all of the stage waits."),
});
export type DedupeAnswer = z.output<typeof dedupeAnswer>;
