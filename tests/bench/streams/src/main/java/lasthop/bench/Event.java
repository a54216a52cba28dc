package lasthop.bench;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.apache.avro.Schema;
import org.apache.avro.SchemaNormalization;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;

/**
 * As much of an event as the counts need. The place of a start or a finish is the address that
 * its envelope gives, and is empty if it has none.
 */
record Event(int type, String surface, String thread) {
  /** The first three are in the order of the states that they lead to. */
  static final int FINISHED = 0, DELIVERED = 1, SEEN = 2, STARTED = 3;

  private static final long[] FINGERPRINTS = {
    fingerprint("job_finished"), fingerprint("delivered"), fingerprint("seen"), fingerprint("job_started")
  };
  private static final int HEADER = 10;

  private static long fingerprint(String type) {
    try (InputStream text = Event.class.getResourceAsStream("/" + type + ".avsc")) {
      return SchemaNormalization.parsingFingerprint64(new Schema.Parser().parse(text));
    } catch (IOException error) {
      throw new UncheckedIOException("read the schema of " + type, error);
    }
  }

  /** Reads by position and stops after the place, which is faster than any generated class. */
  static final class Reader {
    private BinaryDecoder in;

    Event read(byte[] value) throws IOException {
      long fingerprint = ByteBuffer.wrap(value).order(ByteOrder.LITTLE_ENDIAN).getLong(2);
      int type = 0;
      while (FINGERPRINTS[type] != fingerprint) {
        if (++type == FINGERPRINTS.length) {
          throw new IOException("not a job_started, job_finished, delivered or seen event");
        }
      }
      in = DecoderFactory.get().binaryDecoder(value, HEADER, value.length - HEADER, in);
      in.skipString(); // job_id, which is also the key
      if (in.readIndex() == 1) {
        in.readLong(); // occurred_at
      }
      if (type == DELIVERED || type == SEEN) {
        return new Event(type, text(), text());
      }
      skipText(); // job_name
      skipText(); // kind
      String surface = text(), thread = text(), parent = text();
      return parent.isEmpty() ? new Event(type, surface, thread) : new Event(type, "agent", parent);
    }

    private void skipText() throws IOException {
      if (in.readIndex() == 1) {
        in.skipString();
      }
    }

    private String text() throws IOException {
      return in.readIndex() == 1 ? in.readString() : "";
    }
  }
}
