// The shape of the configuration file. What the settings mean together is in definitions.ts.
import { parseDuration } from "@sketchd/core";
import { z } from "zod";

const DURATION = "must be a duration such as 30s, 5m, 1h or 7d";

// Names end up in URLs, metrics and Kafka's topic and group names.
const name = z
  .string()
  .regex(/^[A-Za-z0-9][\w.-]{0,63}$/, "must be up to 64 letters, digits, dots, dashes or underscores");
const duration = z.string(DURATION).transform(parseDuration).pipe(z.number(DURATION));
const fieldList = z
  .union([z.string(), z.array(z.string())], {
    error: ({ input }) => (input === undefined ? "is required" : "must be a field or a list of fields"),
  })
  .transform((fields) => [fields].flat());
const someFields = fieldList.pipe(z.array(z.string()).min(1));

const kafka = z.strictObject({
  brokers: z.array(z.string().regex(/^[^\s/,]+:\d{1,5}$/, "must be host:port")).min(1),
  prefix: name.default("sketchd"),
  shards: z.int().min(1).max(1024).default(12),
  replicationFactor: z.int().min(1).optional(),
});

const source = z.strictObject({
  topic: z
    .string()
    .regex(/^[\w.-]{1,249}$/, "must be a Kafka topic's name")
    .optional(),
  format: z.literal("json").optional(),
  time: someFields.optional(),
  fields: z.record(z.string(), someFields).default({}),
});

/** The settings that every type of sketch has. */
export const sketch = z.object({
  source: z.string(),
  type: z.string(),
  key: someFields,
  by: fieldList.default([]),
  where: z.record(z.string(), z.unknown()).default({}),
  window: duration.optional(),
  retain: duration.optional(),
});

export const file = z.strictObject({
  region: name.default("local"),
  kafka: kafka.optional(),
  // YAML reads a name with nothing after it as null.
  sources: z
    .record(
      name,
      z.preprocess((raw) => raw ?? {}, source),
    )
    .default({}),
  sketches: z.record(name, z.looseObject({ type: z.unknown().optional() })).default({}),
});

export type KafkaSettings = z.output<typeof kafka>;
export type SourceSettings = z.output<typeof source>;
