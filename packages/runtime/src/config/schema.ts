// The shape of the configuration file. Rules that involve several settings are in definitions.ts.
import { DEFAULT_REGION, LIMITS, messageOf, parseDuration, parseRetain, TIME_FORMATS } from "@sketchd/core";
import { Temporal } from "temporal-polyfill";
import { z } from "zod";

const DURATION = "must be a duration such as 30s, 5m, 1h or 7d; the units are ms, s, m (minutes), h, d and w";
const RETAIN =
  "a duration such as 12h, 30d, 6mo or 2y; the units are ms, s, m (minutes), h, d, w, mo (31 days) and y (366 days)";

function milliseconds(parse: (text: string) => number | undefined, problem: string): z.ZodType<number> {
  return z
    .string(problem)
    .transform(parse)
    .pipe(z.custom<number>((ms) => ms !== undefined, problem));
}

// Names end up in URLs, metrics and Kafka's topic and group names.
const name = z
  .string()
  .regex(/^[A-Za-z0-9][\w.-]{0,63}$/, "must be up to 64 letters, digits, dots, dashes or underscores");
const duration = milliseconds(parseDuration, DURATION);
const retain = milliseconds(parseRetain, `must be ${RETAIN}`);
const retainWas = milliseconds(
  (text) => (text === "forever" ? Infinity : parseRetain(text)),
  `must be forever, or ${RETAIN}`,
);
const fieldList = z
  .union([z.string(), z.array(z.string())], {
    error: ({ input }) => (input === undefined ? "is required" : "must be a field or a list of fields"),
  })
  .transform((fields) => [fields].flat());
const someFields = fieldList.pipe(z.array(z.string()).min(1));

const topic = z.string().regex(/^[\w.-]{1,249}$/, "must be a Kafka topic's name");

const pattern = z
  .string()
  .min(1)
  .check((context) => {
    try {
      new RegExp(context.value);
    } catch (error) {
      // With `continue`, the union of `topics` reports this issue and not its own.
      const message = `is not valid: ${messageOf(error)}`;
      context.issues.push({ code: "custom", message, input: context.value, continue: true });
    }
  });
const topics = z.union([topic, z.array(topic).min(1), z.strictObject({ pattern })], {
  error: "must be a Kafka topic's name, a list of them, or { pattern: REGEX }",
});

// An environment variable that holds only digits is substituted as a number.
const credential = z.union([z.string(), z.number().transform(String)]);
export const TOKEN = /^[!-~]{1,512}$/;
export const TOKEN_RULE = "must be 1 to 512 ASCII characters, with no space or line break";
export const TOKEN_TWICE = "has one token twice; each gives other rights, so they must differ";
const TOKENS_RULE = `${TOKEN_RULE}, or { file: PATH }, or a list of those`;
const tokenEntry = z.union([
  credential.pipe(z.string().regex(TOKEN)),
  z.strictObject({ file: z.string().min(1) }),
]);
// One message serves for every mistake, since Zod's own would quote a token that was written as a key.
const tokens = z.unknown().transform((raw, context) => {
  const { data } = z
    .array(tokenEntry)
    .min(1)
    .safeParse(Array.isArray(raw) ? raw : [raw]);
  if (!data) context.issues.push({ code: "custom", message: TOKENS_RULE, input: raw });
  return data ?? z.NEVER;
});
const pemFiles = z.strictObject({ ca: z.string(), cert: z.string(), key: z.string() }).partial();

const auth = z.strictObject({
  readToken: tokens.optional(),
  writeToken: tokens.optional(),
  clusterToken: tokens.optional(),
});

const PASSWORD_MECHANISMS = ["plain", "scram-sha-256", "scram-sha-512"] as const;
const filled = credential.pipe(z.string().min(1));
const oauth = z.strictObject({
  mechanism: z.literal("oauthbearer"),
  // The rules of RFC 7628, 3.1. The token itself is sent as `auth`.
  extensions: z
    .record(
      z.string().regex(/^(?!auth$)[A-Za-z]+$/, "must be a name of letters only, other than auth"),
      credential.pipe(z.string().regex(/^[ -~]+$/, "must be one line of ASCII text")),
    )
    .optional(),
  allowPlaintext: z.boolean().optional(),
});

/** The kinds of `sasl`. */
export const sasl = {
  password: z.strictObject({
    mechanism: z.enum(PASSWORD_MECHANISMS),
    username: credential,
    password: credential,
  }),
  tokenUrl: oauth.extend({
    tokenUrl: z.string(),
    clientId: filled,
    clientSecret: filled,
    scope: filled.optional(),
  }),
  tokenFile: oauth.extend({ tokenFile: z.string().min(1) }),
  awsIam: z.strictObject({
    mechanism: z.literal("aws-iam"),
    region: z.string().regex(/^[a-z]+(-[a-z]+)+-\d+$/, "must be an AWS region, such as eu-west-1"),
  }),
};

const peer = z.strictObject({
  brokers: z.array(z.string().regex(/^[^\s/,]+:\d{1,5}$/, "must be host:port")).min(1),
  prefix: name.default("sketchd"),
  ssl: z.preprocess((raw) => (raw === true ? {} : raw === false ? undefined : raw), pemFiles.optional()),
  // The other settings depend on the mechanism, so `readSasl` parses them.
  sasl: z
    .looseObject({
      mechanism: z
        .string()
        .toLowerCase()
        .pipe(z.enum([...PASSWORD_MECHANISMS, "oauthbearer", "aws-iam"])),
    })
    .optional(),
});

const kafka = peer.extend({
  shards: z.int().min(1).max(LIMITS.shards).default(12),
  rack: credential.optional(),
  standbys: z.int().min(0).default(0),
  replicationFactor: z.int().min(1).optional(),
  createTopics: z.boolean().default(true),
});

const registry = z.union(
  [z.string(), z.strictObject({ url: z.string(), user: credential, password: credential })],
  { error: "must be a URL, or { url, user, password }" },
);

const timeZone = z.string().refine((text) => {
  try {
    return Boolean(new Temporal.ZonedDateTime(0n, text));
  } catch {
    return false;
  }
}, "must be a time zone such as Europe/Berlin, or an offset such as +05:30");

const source = z.strictObject({
  topic: topics.optional(),
  format: z.enum(["json", "text", "avro", "protobuf"]).default("json"),
  registry: registry.optional(),
  unreadableSchemas: z.enum(["wait", "reject"]).optional(),
  proto: z.string().min(1).optional(),
  message: z.string().min(1).optional(),
  deadLetter: topic.optional(),
  each: z.string().optional(),
  time: someFields.optional(),
  timeFormat: z.enum(TIME_FORMATS).optional(),
  timeZone: timeZone.optional(),
  fields: z.record(z.string(), someFields).default({}),
});

/** The settings that every type of sketch has. */
export const sketch = z.object({
  source: z.string(),
  type: z.string(),
  key: someFields.optional(),
  by: fieldList.default([]),
  where: z.record(z.string(), z.unknown()).default({}),
  window: duration.optional(),
  retain: retain.optional(),
  retainWas: retainWas.optional(),
});

const dedupe = z.strictObject({
  source: z.string(),
  key: someFields.optional(),
  within: duration,
  order: z.union([z.string(), z.literal(false)], {
    error: "must be the field whose events keep their order, such as $key, or false to keep none",
  }),
  output: topic,
  regions: z
    .union([z.array(z.string()).min(1), z.record(z.string(), topics)], {
      error: "must be a list of regions, or a map from each region to its topics",
    })
    .optional(),
});

// Count's parser reads this text. A bare number is passed on too, so that the parser can say what is expected.
const countParameter = z.union([z.string(), z.number().transform(String)], { error: "must be text" });

const output = z.strictObject({
  sketch: z.string(),
  where: z.record(z.string(), z.unknown()).default({}),
  by: fieldList.default([]),
  top: z.int().optional(),
  min: z.int().optional(),
  step: countParameter.optional(),
  tz: countParameter.optional(),
  rolling: countParameter.optional(),
  over: duration.optional(),
  topic: topic.optional(),
  metrics: z.boolean().default(false),
});

export const file = z.strictObject({
  region: name.default(DEFAULT_REGION),
  kafka: kafka.optional(),
  peers: z.record(name, peer).default({}),
  auth: auth.optional(),
  tls: pemFiles.extend({ cert: z.string().min(1), key: z.string().min(1) }).optional(),
  // YAML reads a name with nothing after it as null.
  sources: z
    .record(
      name,
      z.preprocess((raw) => raw ?? {}, source),
    )
    .default({}),
  sketches: z.record(name, z.looseObject({ type: z.unknown().optional() })).default({}),
  dedupe: z.record(name, dedupe).default({}),
  outputs: z.record(name, output).default({}),
});

export type AuthSettings = z.output<typeof auth>;
/** The paths of PEM files, or their contents. */
export type PemFiles = z.output<typeof pemFiles>;
export type SaslSettings = z.output<(typeof sasl)[keyof typeof sasl]>;
/** A cluster's settings in the configuration file. */
export type ClusterEntry = z.output<typeof peer>;
export type DedupeSettings = z.output<typeof dedupe>;
export type OutputSettings = z.output<typeof output>;
export type KafkaEntry = z.output<typeof kafka>;
export type SourceSettings = z.output<typeof source>;
