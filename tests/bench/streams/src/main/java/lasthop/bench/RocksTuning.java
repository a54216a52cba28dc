package lasthop.bench;

import java.util.Map;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.CompressionType;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;

/** Spends memory to save CPU. Most reads are of a new job, which a Bloom filter answers. */
public final class RocksTuning implements RocksDBConfigSetter {
  private static final Cache BLOCKS = new LRUCache(256L << 20);

  @Override
  public void setConfig(String store, Options options, Map<String, Object> settings) {
    // Kafka Streams has already given the files their Bloom filters.
    BlockBasedTableConfig table = (BlockBasedTableConfig) options.tableFormatConfig();
    options.setTableFormatConfig(table.setBlockCache(BLOCKS));
    options.setWriteBufferSize(64L << 20);
    options.setMemtablePrefixBloomSizeRatio(0.05);
    options.setMemtableWholeKeyFiltering(true);
    options.setCompressionType(CompressionType.NO_COMPRESSION);
  }

  @Override
  public void close(String store, Options options) {}
}
