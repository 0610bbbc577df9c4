/** What a source reads: one topic, a list, or every topic whose whole name matches a regular expression. */
export type Topics = string | readonly string[] | { readonly pattern: string };

export function isPattern(topics: Topics): topics is { readonly pattern: string } {
  return typeof topics === "object" && "pattern" in topics;
}

/** The topics' names, sorted. A pattern has none. */
export function listedTopics(topics: Topics): string[] {
  return isPattern(topics) ? [] : [...new Set([topics].flat())].sort();
}

export function topicMatcher(topics: Topics): (name: string) => boolean {
  if (!isPattern(topics)) return Set.prototype.has.bind(new Set(listedTopics(topics)));
  const whole = new RegExp(`^(?:${topics.pattern})$`);
  return (name) => whole.test(name);
}

/** Shards store this text to notice a change of topics, so its spelling must never change. */
export function formatTopics(topics: Topics): string {
  return isPattern(topics) ? `/${topics.pattern}/` : listedTopics(topics).join(", ");
}

/** A singular noun phrase for messages, such as "topic clicks" or "topic pattern /clicks-.+/". */
export function describeTopics(topics: Topics): string {
  const kind = isPattern(topics) ? "topic pattern" : listedTopics(topics).length > 1 ? "topic list" : "topic";
  return `${kind} ${formatTopics(topics)}`;
}
