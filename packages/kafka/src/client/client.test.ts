import { SketchdError } from "@sketchd/core";
import { Client } from "./client.ts";
import { Cluster } from "./cluster.ts";
import { errorFor, kafkaErrorOf } from "./errors.ts";

const [CONCURRENT_TRANSACTIONS, INVALID_PRODUCER_EPOCH, PRODUCER_FENCED, TOPIC_AUTHORIZATION_FAILED] = [
  51, 47, 90, 29,
];

/** Retries an attempt that throws each of `errors` and then succeeds. It connects to nothing. */
async function retried(errors: Error[], policy = {}) {
  const cluster = new Cluster(["127.0.0.1:1"], { debug() {}, info() {}, warn() {}, error() {} });
  let attempts = 0;
  const attempt = async () => {
    if (attempts++ < errors.length) throw errors[attempts - 1];
  };
  const error = await new Client(cluster, "topic").retry("work", attempt, policy).catch((error) => error);
  cluster.close();
  return { attempts, error };
}

test.each([INVALID_PRODUCER_EPOCH, PRODUCER_FENCED])(
  "error %i is not retried for canRetry, but its caller may still start over",
  async (code) => {
    const errors = [errorFor(CONCURRENT_TRANSACTIONS), errorFor(code)];
    expect(await retried(errors, { retryIf: (error) => kafkaErrorOf(error).canRetry })).toMatchObject({
      attempts: 2,
      error: { code: "unavailable", canRetry: true, message: `Can't work: ${errors[1].message}` },
    });
  },
);

test("a SketchdError is passed on at once, even one with canRetry", async () => {
  const lost = new SketchdError("unavailable", "the lease is lost");
  const { attempts, error } = await retried([lost]);
  expect([attempts, error === lost]).toEqual([1, true]);
});

test("a missing ACL ends a bounded retry, and an unbounded one waits for it", async () => {
  const errors = [errorFor(TOPIC_AUTHORIZATION_FAILED)];
  expect((await retried(errors, { withinMs: 5000 })).error.message).toContain("an ACL is missing");
  expect(await retried(errors)).toEqual({ attempts: 2, error: undefined });
});
