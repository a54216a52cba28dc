package lasthop.bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * Moves jobs between the three counts, whatever the order of their events.
 *
 * <p>A finished job is stored as one entry: a mark, its state and its address. Until the finish
 * comes, it is the list of its receipts, since there is no address yet to compare them with.
 */
final class Counter implements Processor<byte[], byte[], Void, Void> {
  static final String JOBS = "jobs", COUNTS = "counts";
  private static final byte WAITING = 0, FINISHED = 1;

  private final Map<Integer, Long> ends;
  private final Event.Reader reader = new Event.Reader();
  private final ByteBuffer scratch = ByteBuffer.allocate(1 << 16);
  /** A copy of the counts store, so that it is written but never read. */
  private final Map<String, long[]> totals = new HashMap<>();

  private KeyValueStore<byte[], byte[]> jobs;
  private KeyValueStore<String, byte[]> counts;
  private ProcessorContext<Void, Void> context;
  private long lastOffset;

  Counter(Map<Integer, Long> ends) {
    this.ends = ends;
  }

  @Override
  public void init(ProcessorContext<Void, Void> context) {
    this.context = context;
    lastOffset = ends.get(context.taskId().partition()) - 1;
    jobs = context.getStateStore(JOBS);
    counts = context.getStateStore(COUNTS);
    try (var rows = counts.all()) {
      rows.forEachRemaining(row -> totals.put(row.key, unpack(row.value)));
    }
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    // Spares the wait for the next interval at the end of the topic.
    if (context.recordMetadata().orElseThrow().offset() == lastOffset) {
      context.commit();
    }
    Event event;
    try {
      event = reader.read(record.value());
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    byte[] stored = jobs.get(record.key());
    List<Event> known = decode(stored);
    if (stored != null && stored[0] == FINISHED) {
      Event job = known.get(0);
      if (event.type() > job.type() && samePlace(event, job)) {
        jobs.put(record.key(), encode(FINISHED, List.of(event)));
        move(job.surface(), job.type(), event.type());
      }
    } else if (event.type() == Event.FINISHED) {
      Event job = event;
      for (Event receipt : known) {
        if (receipt.type() > job.type() && samePlace(receipt, job)) {
          job = receipt;
        }
      }
      jobs.put(record.key(), encode(FINISHED, List.of(job)));
      move(job.surface(), -1, job.type());
    } else if (!known.contains(event)) {
      known.add(event);
      jobs.put(record.key(), encode(WAITING, known));
    }
  }

  private static boolean samePlace(Event one, Event other) {
    return one.surface().equals(other.surface()) && one.thread().equals(other.thread());
  }

  private void move(String surface, int from, int to) {
    long[] total = totals.computeIfAbsent(surface, name -> new long[3]);
    if (from >= 0) {
      total[from]--;
    }
    total[to]++;
    ByteBuffer packed = ByteBuffer.allocate(3 * Long.BYTES);
    counts.put(surface, packed.putLong(total[0]).putLong(total[1]).putLong(total[2]).array());
  }

  static long[] unpack(byte[] packed) {
    ByteBuffer in = ByteBuffer.wrap(packed);
    return new long[] {in.getLong(), in.getLong(), in.getLong()};
  }

  private byte[] encode(byte mark, List<Event> entries) {
    scratch.clear().put(mark);
    for (Event entry : entries) {
      byte[] surface = entry.surface().getBytes(UTF_8), thread = entry.thread().getBytes(UTF_8);
      scratch.put((byte) entry.type());
      scratch.putShort((short) surface.length).put(surface);
      scratch.putShort((short) thread.length).put(thread);
    }
    return Arrays.copyOf(scratch.array(), scratch.position());
  }

  private static List<Event> decode(byte[] stored) {
    List<Event> entries = new ArrayList<>(1);
    if (stored != null) {
      for (ByteBuffer in = ByteBuffer.wrap(stored).position(1); in.hasRemaining(); ) {
        entries.add(new Event(in.get(), text(in), text(in)));
      }
    }
    return entries;
  }

  private static String text(ByteBuffer in) {
    int length = in.getShort(), start = in.position();
    in.position(start + length);
    return new String(in.array(), start, length, UTF_8);
  }
}
