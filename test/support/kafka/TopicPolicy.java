import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Rules like those of hosted Kafkas. A topic's name says which of them apply, so that one cluster serves all tests. */
public class TopicPolicy implements CreateTopicPolicy {
  private static final Set<String> EDITABLE =
      Set.of("cleanup.policy", "max.message.bytes", "message.timestamp.type", "retention.bytes", "retention.ms");

  @Override
  public void validate(RequestMetadata request) {
    String topic = request.topic();
    Map<String, String> configs = request.configs();
    if (topic.contains("capped") && Long.parseLong(configs.getOrDefault("max.message.bytes", "0")) > 8388608)
      throw new PolicyViolationException("max.message.bytes is capped at 8388608");
    if (topic.contains("locked") && !EDITABLE.containsAll(configs.keySet()))
      throw new PolicyViolationException("Not allowed");
    if (topic.contains("durable") && !configs.containsKey("min.insync.replicas"))
      throw new PolicyViolationException("min.insync.replicas must be given");
    if (topic.contains("expiring") && "-1".equals(configs.get("retention.ms")))
      throw new PolicyViolationException("Retention must be finite");
  }

  @Override
  public void configure(Map<String, ?> configs) {}

  @Override
  public void close() {}
}
