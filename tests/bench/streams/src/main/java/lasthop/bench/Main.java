package lasthop.bench;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.StringJoiner;
import java.util.TreeMap;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.state.QueryableStoreTypes;
import org.apache.kafka.streams.state.Stores;

/**
 * Usage: Main BROKERS TOPIC APPLICATION_ID STATE_DIR [SETTING=VALUE]...
 *
 * <p>Prints the three counts per surface, as JSON, once the whole topic is committed.
 */
public final class Main {
  public static void main(String[] args) throws Exception {
    String brokers = args[0], topic = args[1], application = args[2];
    Properties settings = tuned();
    settings.put("bootstrap.servers", brokers);
    settings.put("application.id", application);
    settings.put("state.dir", args[3]);
    for (int i = 4; i < args.length; i++) {
      String[] setting = args[i].split("=", 2);
      settings.put(setting[0], setting[1]);
    }

    try (Admin admin = Admin.create(Map.<String, Object>of("bootstrap.servers", brokers))) {
      Map<Integer, Long> ends = endOffsets(admin, topic);
      KafkaStreams streams = new KafkaStreams(topology(topic, ends), settings);
      streams.start();
      while (committed(admin, application) < ends.values().stream().reduce(0L, Long::sum)) {
        if (streams.state().hasStartedOrFinishedShuttingDown()) {
          throw new IllegalStateException("Kafka Streams stopped before the end of " + topic);
        }
        Thread.sleep(200);
      }
      System.out.println(counts(streams));
    }
    // The state is about to be deleted, so an orderly close would only be a wait.
    Runtime.getRuntime().halt(0);
  }

  private static Properties tuned() {
    Properties settings = new Properties();
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("num.stream.threads", Runtime.getRuntime().availableProcessors());
    // Rare commits let the cache turn a job's prompt events into one write. Counter commits at
    // once when the input runs dry, so the interval adds no wait at the end.
    settings.put("commit.interval.ms", 30_000);
    settings.put("producer.transaction.timeout.ms", 120_000);
    // Several times the jobs in flight. The cache is a tree, so more would only slow it.
    settings.put("statestore.cache.max.bytes", 32 << 20);
    settings.put("rocksdb.config.setter", RocksTuning.class);
    settings.put("max.task.idle.ms", -1);
    settings.put("buffered.records.per.partition", 20_000);
    settings.put("consumer.max.poll.records", 10_000);
    settings.put("consumer.fetch.max.wait.ms", 50);
    settings.put("consumer.receive.buffer.bytes", 1 << 20);
    settings.put("producer.batch.size", 512 << 10);
    settings.put("producer.linger.ms", 100);
    settings.put("producer.compression.type", "lz4");
    return settings;
  }

  /** The topic is keyed by job, and each task keeps its own counts: nothing is repartitioned. */
  private static Topology topology(String topic, Map<Integer, Long> ends) {
    var bytes = Serdes.ByteArray();
    var jobs = Stores.persistentKeyValueStore(Counter.JOBS);
    var counts = Stores.inMemoryKeyValueStore(Counter.COUNTS);
    return new Topology()
        .addSource("events", bytes.deserializer(), bytes.deserializer(), topic)
        .addProcessor("count", () -> new Counter(ends), "events")
        .addStateStore(Stores.keyValueStoreBuilder(jobs, bytes, bytes).withCachingEnabled(), "count")
        .addStateStore(
            Stores.keyValueStoreBuilder(counts, Serdes.String(), bytes).withCachingEnabled(),
            "count");
  }

  private static Map<Integer, Long> endOffsets(Admin admin, String topic) throws Exception {
    Map<TopicPartition, OffsetSpec> latest = new HashMap<>();
    var described = admin.describeTopics(List.of(topic)).allTopicNames().get();
    for (var partition : described.get(topic).partitions()) {
      latest.put(new TopicPartition(topic, partition.partition()), OffsetSpec.latest());
    }
    Map<Integer, Long> ends = new HashMap<>();
    var listed = admin.listOffsets(latest).all().get();
    listed.forEach((of, end) -> ends.put(of.partition(), end.offset()));
    return ends;
  }

  private static long committed(Admin admin, String group) throws Exception {
    var offsets = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
    return offsets.values().stream().mapToLong(next -> next == null ? 0 : next.offset()).sum();
  }

  private static String counts(KafkaStreams streams) {
    var type = QueryableStoreTypes.<String, byte[]>keyValueStore();
    Map<String, long[]> sums = new TreeMap<>();
    try (var rows = streams.store(StoreQueryParameters.fromNameAndType(Counter.COUNTS, type)).all()) {
      rows.forEachRemaining(
          row -> {
            long[] sum = sums.computeIfAbsent(row.key, surface -> new long[3]);
            long[] share = Counter.unpack(row.value);
            Arrays.setAll(sum, state -> sum[state] + share[state]);
          });
    }
    StringJoiner json = new StringJoiner(",", "{\"counts\":{", "}}");
    sums.forEach((surface, sum) -> json.add("\"" + surface + "\":" + Arrays.toString(sum)));
    return json.toString();
  }
}
