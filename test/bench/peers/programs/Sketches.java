import java.io.ByteArrayOutputStream;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.datasketches.filters.bloomfilter.BloomFilter;
import org.apache.datasketches.filters.bloomfilter.BloomFilterBuilder;
import org.apache.datasketches.hll.HllSketch;
import org.apache.datasketches.hll.TgtHllType;
import org.apache.datasketches.hll.Union;
import org.apache.datasketches.memory.Memory;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * Users by page and hour, and a Bloom filter of event ids. No event is repartitioned: each task sketches its own
 * partition on the heap and flushes to a logged store, and a question unions the tasks' parts.
 */
public class Sketches extends App {
  private static final int LG_K = 14;
  private static final int TASKS = 4;
  private static final long CAPACITY = 10_000_000;
  private static final double ERROR_RATE = 0.001;
  /** Streams' default commit interval. */
  private static final Duration FLUSH_INTERVAL = Duration.ofSeconds(30);
  /** A filter is larger than a Kafka record may be. */
  private static final int CHUNK_BYTES = 250_000;

  private final List<Task> tasks = new ArrayList<>();

  public static void main(String[] args) throws Exception {
    serveCommands(args[0], Sketches::new);
  }

  @Override
  void configure(Properties settings) {
    // Offsets must not be committed ahead of the sketches, so only a flush commits.
    settings.put("commit.interval.ms", Duration.ofDays(1).toMillis());
  }

  @Override
  Topology topology(String broker, String id, String topic) {
    var store = Stores.inMemoryKeyValueStore("sketches");
    return new Topology()
        .addSource("events", new ByteArrayDeserializer(), gated(), topic)
        .addProcessor("sketch", Task::new, "events")
        .addStateStore(Stores.keyValueStoreBuilder(store, Serdes.String(), Serdes.ByteArray()), "sketch");
  }

  /** `count PAGE HOUR_MS` or `present ID...`, from what is in the stores. */
  @Override
  String answer(String[] question) {
    if (question[0].equals("present")) {
      var filters = tasks.stream().map(Task::loadFilter).toList();
      var ids = Arrays.stream(question).skip(1);
      return "" + ids.filter(id -> filters.stream().anyMatch(filter -> filter.query(id))).count();
    }
    var union = new Union(LG_K);
    for (var task : tasks) union.update(task.load(question[1], Long.parseLong(question[2]) / View.HOUR_MS));
    return "" + Math.round(union.getEstimate());
  }

  private class Task implements Processor<byte[], byte[], Void, Void> {
    /** The sketches that have changed since the last flush. */
    private final Map<Long, Map<String, HllSketch>> hours = new HashMap<>();
    private KeyValueStore<String, byte[]> store;
    private BloomFilter filter;

    @Override
    public void init(ProcessorContext<Void, Void> context) {
      store = context.getStateStore("sketches");
      filter = loadFilter();
      if (tasks.isEmpty()) {
        context.schedule(FLUSH_INTERVAL, PunctuationType.WALL_CLOCK_TIME, now -> flushAndCommit(context));
      }
      tasks.add(this);
      enlist(context, this::flush);
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
      var view = View.parse(record.value());
      var pages = hours.computeIfAbsent(view.hour(), hour -> new HashMap<>());
      var users = pages.get(view.page());
      if (users == null) pages.put(view.page(), users = load(view.page(), view.hour()));
      users.update(view.user());
      filter.update(view.id());
      remaining--;
    }

    private void flush() {
      if (hours.isEmpty()) return;
      hours.forEach((hour, pages) ->
          pages.replaceAll((page, users) -> {
            store.put(hour + page, users.toCompactByteArray());
            // Freed at once, so that the heap never holds everything twice.
            return null;
          }));
      hours.clear();
      var bytes = filter.toByteArray();
      for (int at = 0; at < bytes.length; at += CHUNK_BYTES) {
        store.put("filter" + at, Arrays.copyOfRange(bytes, at, Math.min(at + CHUNK_BYTES, bytes.length)));
      }
    }

    private HllSketch load(String page, long hour) {
      var bytes = store.get(hour + page);
      return bytes == null ? new HllSketch(LG_K, TgtHllType.HLL_8) : HllSketch.heapify(bytes);
    }

    /** A lookup asks every task's filter, so they share the capacity and the error rate. */
    private BloomFilter loadFilter() {
      var bytes = new ByteArrayOutputStream();
      for (byte[] chunk; (chunk = store.get("filter" + bytes.size())) != null; ) bytes.writeBytes(chunk);
      if (bytes.size() > 0) return BloomFilter.heapify(Memory.wrap(bytes.toByteArray()));
      return BloomFilterBuilder.createByAccuracy(CAPACITY / TASKS, ERROR_RATE / TASKS, 1);
    }
  }
}
