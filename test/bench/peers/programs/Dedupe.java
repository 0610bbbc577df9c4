import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.WindowStore;
import org.apache.kafka.streams.state.internals.WrappedStateStore;
import org.rocksdb.Options;

/** Forwards each event id's first occurrence to the topic ID-unique, exactly once, after repartitioning by id. */
public class Dedupe extends App {
  private static final Duration WITHIN = Duration.ofDays(1);
  /** By partition, each task's RocksDB store, below the layers that serialize and log. */
  private final Map<Integer, WindowStore<Bytes, byte[]>> rawStores = new ConcurrentHashMap<>();
  private String broker;

  public static void main(String[] args) throws Exception {
    serveCommands(args[0], Dedupe::new);
  }

  @Override
  void configure(Properties settings) {
    settings.put("processing.guarantee", "exactly_once_v2");
    // The default of 100 ms favours latency.
    settings.put("commit.interval.ms", 1000);
    settings.put("producer.transaction.timeout.ms", 60_000);
    settings.put("rocksdb.config.setter", Tuning.class);
  }

  @Override
  Topology topology(String broker, String id, String topic) throws Exception {
    this.broker = broker;
    try (var admin = Admin.create(Map.of("bootstrap.servers", broker))) {
      admin.createTopics(List.of(new NewTopic(id + "-unique", 4, (short) 1))).all().get();
    }
    var bytes = Serdes.ByteArray();
    var windows = Stores.persistentWindowStore("ids", WITHIN.multipliedBy(3), WITHIN, false);
    // No record cache: it helps only where a key is written more than once.
    var store = Stores.windowStoreBuilder(windows, Serdes.String(), Serdes.Long());
    var builder = new StreamsBuilder().addStateStore(store);
    builder
        .stream(topic, Consumed.with(bytes, Serdes.serdeFrom(bytes.serializer(), gated())))
        .selectKey((key, event) -> View.idOf(event))
        .repartition(Repartitioned.with(Serdes.String(), bytes))
        .process(Task::new, "ids")
        .to(id + "-unique", Produced.with(bytes, bytes));
    return builder.build();
  }

  /** `expect EVENTS` comes before each further `run`. `fill TOPIC SINCE_MS EVENTS` stores those events' ids. */
  @Override
  String answer(String[] words) {
    switch (words[0]) {
      case "expect" -> expect(Long.parseLong(words[1]));
      case "fill" -> fill(words[1], Long.parseLong(words[2]), Long.parseLong(words[3]));
      default -> super.answer(words);
    }
    return "ok";
  }

  /** Writes the rows that the idle topology would have, without its repartitioning, changelog and output. */
  private void fill(String topic, long sinceMs, long events) {
    var bytes = Serdes.ByteArray().deserializer();
    var times = Serdes.Long().serializer();
    Map<String, Object> settings = Map.of("bootstrap.servers", broker, "receive.buffer.bytes", -1);
    try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
      var since = new ConcurrentHashMap<TopicPartition, Long>();
      for (var each : consumer.partitionsFor(topic)) since.put(new TopicPartition(topic, each.partition()), sinceMs);
      consumer.assign(since.keySet());
      consumer.offsetsForTimes(since).forEach((partition, first) -> consumer.seek(partition, first.offset()));
      while (events > 0) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          byte[] id = Utils.utf8(View.idOf(record.value()));
          long time = record.timestamp();
          var store = rawStores.get(Utils.toPositive(Utils.murmur2(id)) % rawStores.size());
          store.put(Bytes.wrap(id), times.serialize(topic, time), windowOf(time));
          events--;
        }
      }
    }
  }

  private static long windowOf(long time) {
    return time - time % WITHIN.toMillis();
  }

  @SuppressWarnings("unchecked")
  private static WindowStore<Bytes, byte[]> innermost(WindowStore<?, ?> store) {
    while (store instanceof WrappedStateStore<?, ?, ?> outer && outer.wrapped() instanceof WindowStore<?, ?> inner)
      store = inner;
    return (WindowStore<Bytes, byte[]>) store;
  }

  private class Task implements Processor<String, byte[], byte[], byte[]> {
    private ProcessorContext<byte[], byte[]> context;
    private WindowStore<String, Long> ids;

    @Override
    public void init(ProcessorContext<byte[], byte[]> context) {
      this.context = context;
      ids = context.getStateStore("ids");
      rawStores.put(context.taskId().partition(), innermost(ids));
      enlist(context, () -> {});
    }

    /** Ids lie in aligned windows, and are found by point lookups: a fetch by time range can't use Bloom filters. */
    @Override
    public void process(Record<String, byte[]> record) {
      remaining--;
      long time = record.timestamp(), within = WITHIN.toMillis(), window = windowOf(time);
      for (long start = window - within; start <= window + within; start += within) {
        Long first = ids.fetch(record.key(), start);
        if (first != null && Math.abs(time - first) <= within) return;
      }
      ids.put(record.key(), time, window);
      context.forward(record.withKey(null));
    }
  }

  /** Streams gives each table file a Bloom filter. This adds one to the memtable, since most ids are new. */
  public static class Tuning implements RocksDBConfigSetter {
    @Override
    public void setConfig(String store, Options options, Map<String, Object> settings) {
      options.setMemtablePrefixBloomSizeRatio(0.05);
      options.setMemtableWholeKeyFiltering(true);
    }

    @Override
    public void close(String store, Options options) {}
  }
}
