package lasthop.example;

import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.generic.GenericRecordBuilder;
import org.apache.avro.message.BinaryMessageEncoder;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteBufferSerializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Usage: Produce BROKERS TOPIC. Reports three jobs: one seen, one delivered and one lost. */
public final class Produce {
  private final Producer<String, ByteBuffer> producer;
  private final String topic;

  Produce(Producer<String, ByteBuffer> producer, String topic) {
    this.producer = producer;
    this.topic = topic;
  }

  /** Returns once Kafka has the event. A busy producer would keep one encoder for each type. */
  void send(String type, String jobId, Instant occurredAt, Map<String, Object> fields)
      throws IOException, InterruptedException, ExecutionException {
    Schema schema;
    try (InputStream text = Produce.class.getResourceAsStream("/" + type + ".avsc")) {
      schema = new Schema.Parser().parse(text);
    }
    // Only an event that carries its own time is safe to send twice.
    GenericRecordBuilder event =
        new GenericRecordBuilder(schema)
            .set("job_id", jobId)
            .set("occurred_at", ChronoUnit.MICROS.between(Instant.EPOCH, occurredAt));
    fields.forEach(event::set);
    // This writes single-object encoding: a marker, the schema's fingerprint and the record.
    ByteBuffer value =
        new BinaryMessageEncoder<GenericRecord>(GenericData.get(), schema).encode(event.build());
    // The key keeps a job's events on one partition.
    producer.send(new ProducerRecord<>(topic, jobId, value)).get();
  }

  public static void main(String[] args) throws Exception {
    if (args.length != 2) {
      System.err.println("Usage: Produce BROKERS TOPIC");
      System.exit(2);
    }
    Map<String, Object> settings = Map.of("bootstrap.servers", args[0]);
    try (var producer =
        new KafkaProducer<>(settings, new StringSerializer(), new ByteBufferSerializer())) {
      Produce events = new Produce(producer, args[1]);
      Instant finished = Instant.now().minus(10, ChronoUnit.MINUTES);
      Map<String, Object> envelope =
          Map.of("origin_surface", "slack", "origin_thread", "C42", "labels", Map.of("team", "ops"));
      Map<String, Object> place = Map.of("surface", "slack", "thread", "C42");

      events.send("job_finished", "java-seen", finished, envelope);
      events.send("delivered", "java-seen", finished.plusSeconds(2), place);
      events.send("seen", "java-seen", finished.plusSeconds(60), place);

      events.send("job_finished", "java-delivered", finished, envelope);
      events.send("delivered", "java-delivered", finished.plusSeconds(2), place);

      events.send("job_finished", "java-lost", finished, envelope);
    }
  }
}
