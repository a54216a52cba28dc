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
 * <p>A job is stored as its marks and one entry: its state and its address. Until an envelope comes,
 * the entries are its receipts, since there is no address yet to compare them with. It is counted
 * once it has both an address and a finish.
 */
final class Counter implements Processor<byte[], byte[], Void, Void> {
  static final String JOBS = "jobs", COUNTS = "counts";
  private static final int ADDRESSED = 1, FINISHED = 2, COUNTED = ADDRESSED | FINISHED;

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
    int marks = stored == null ? 0 : stored[0];
    int before = marks == COUNTED ? known.get(0).type() : -1;
    int after = apply(event, marks, known);
    if (after < 0) {
      return;
    }
    jobs.put(record.key(), encode((byte) after, known));
    if (after == COUNTED) {
      move(known.get(0).surface(), before, known.get(0).type());
    }
  }

  /** Brings the entries up to date, and gives the new marks, or -1 if there is nothing to write. */
  private static int apply(Event event, int marks, List<Event> known) {
    boolean addressed = (marks & ADDRESSED) != 0;
    if (event.type() == Event.DELIVERED || event.type() == Event.SEEN) {
      if (addressed ? !advances(event, known.get(0)) : known.contains(event)) {
        return -1;
      }
      if (addressed) {
        known.clear();
      }
      known.add(event);
      return marks;
    }
    int after = event.type() == Event.FINISHED ? marks | FINISHED : marks;
    if (!addressed && !event.surface().isEmpty()) {
      Event job = new Event(Event.FINISHED, event.surface(), event.thread());
      for (Event receipt : known) {
        if (advances(receipt, job)) {
          job = receipt;
        }
      }
      known.clear();
      known.add(job);
      after |= ADDRESSED;
    }
    return after == marks ? -1 : after;
  }

  private static boolean advances(Event receipt, Event job) {
    return receipt.type() > job.type()
        && receipt.surface().equals(job.surface())
        && receipt.thread().equals(job.thread());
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

  private byte[] encode(byte marks, List<Event> entries) {
    scratch.clear().put(marks);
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
