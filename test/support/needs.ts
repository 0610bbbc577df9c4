/** "kafka" is the shared broker; "java" is Kafka's jars on the local JVM, for `startKafka` and `kafkaClasspath`. */
export type Need =
  | "kafka"
  | "java"
  | "redis-server"
  | "kcat"
  | "prlimit"
  | "postgres"
  | "openssl"
  | "chromium"
  | "curl"
  | "prometheus"
  | "promtool"
  | "helm"
  | "kube-apiserver"
  | "docker-compose";

/** The reason for each need that this machine can't meet. */
export type Missing = Partial<Record<Need, string>>;

/** Like `describe`, but skips the tests if a need is not met. The end of the run reports the reason. */
export function describeWith(needs: readonly Need[], title: string, body: () => void): void {
  const missing: Missing = JSON.parse(process.env.SKETCHD_TEST_MISSING ?? "{}");
  const reasons = new Set(needs.flatMap((need) => missing[need] ?? []));
  if (reasons.size === 0) describe(title, body);
  else test.skip(`${title} (left out: ${[...reasons].join("; ")})`, body);
}
