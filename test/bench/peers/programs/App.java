import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.ProcessorContext;

/** A Kafka Streams application with one stream thread, driven by the commands that ../programs.ts describes. */
abstract class App {
  private final CompletableFuture<Void> prepared = new CompletableFuture<>();
  private final CompletableFuture<Void> running = new CompletableFuture<>();
  private volatile CompletableFuture<Void> committed = new CompletableFuture<>();
  private final List<Runnable> flushes = new ArrayList<>();
  private KafkaStreams streams;
  private boolean isCommitting;
  /** Events that have yet to reach the last processor. */
  long remaining;

  abstract Topology topology(String broker, String id, String topic) throws Exception;

  abstract void configure(Properties settings);

  String answer(String[] question) {
    throw new IllegalArgumentException(question[0]);
  }

  /** The source's deserializer. It blocks the stream thread at the first event until the measurement starts. */
  Deserializer<byte[]> gated() {
    return (topic, event) -> {
      if (!running.isDone()) {
        prepared.complete(null);
        running.join();
      }
      return event;
    };
  }

  /** Tasks of one thread commit together, so all must flush first. */
  void flushAndCommit(ProcessorContext<?, ?> context) {
    flushes.forEach(Runnable::run);
    context.commit();
  }

  /** Each task of the last processor calls this, so that the last event needn't wait for the commit interval. */
  void enlist(ProcessorContext<?, ?> context, Runnable flush) {
    flushes.add(flush);
    if (flushes.size() > 1) return;
    context.schedule(Duration.ofMillis(100), PunctuationType.WALL_CLOCK_TIME, now -> commitIfDone(context));
  }

  private synchronized void commitIfDone(ProcessorContext<?, ?> context) {
    if (remaining > 0) return;
    // The thread commits between one punctuation and the next.
    if (isCommitting) committed.complete(null);
    else flushAndCommit(context);
    isCommitting = true;
  }

  /** Makes the next `run` wait for so many more events. None of them may be readable yet. */
  synchronized void expect(long events) {
    remaining = events;
    isCommitting = false;
    committed = new CompletableFuture<>();
  }

  private void prepare(String broker, String id, String topic, long events) throws Exception {
    var settings = new Properties();
    settings.put("bootstrap.servers", broker);
    settings.put("application.id", id);
    // There is no join, so no task need wait for a partition.
    settings.put("max.task.idle.ms", -1);
    settings.put("buffered.records.per.partition", 100_000);
    settings.put("consumer.max.poll.records", 1000);
    settings.put("consumer.receive.buffer.bytes", -1);
    settings.put("producer.send.buffer.bytes", -1);
    settings.put("producer.batch.size", 256 * 1024);
    settings.put("producer.linger.ms", 100);
    settings.put("enable.metrics.push", false);
    configure(settings);

    remaining = events;
    streams = new KafkaStreams(topology(broker, id, topic), settings);
    streams.setStateListener((state, before) -> {
      if (state == KafkaStreams.State.PENDING_ERROR) Runtime.getRuntime().halt(1);
    });
    streams.start();
    prepared.join();
  }

  static void serveCommands(String broker, Supplier<App> apps) throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in));
    App app = null;
    try {
      for (String line; (line = input.readLine()) != null; ) {
        var words = line.split(" ");
        var reply = "ok";
        switch (words[0]) {
          case "prepare" -> (app = apps.get()).prepare(broker, words[1], words[2], Long.parseLong(words[3]));
          case "run" -> {
            app.running.complete(null);
            app.committed.join();
          }
          case "close" -> {
            app.streams.close();
            app = null;
            // The next run should not pay for this one's garbage.
            System.gc();
          }
          default -> reply = app.answer(words);
        }
        System.out.println(reply);
      }
    } catch (Exception error) {
      error.printStackTrace();
    }
    Runtime.getRuntime().halt(1);
  }
}
