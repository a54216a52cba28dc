//! Single-object records, and Confluent records under the writer schemas in `writers.jsonl`.
#![no_main]

use std::sync::{Arc, LazyLock};

use lasthop_events::avro::WriterSchema;
use lasthop_fuzz::{Registry, check_record};

static WRITERS: LazyLock<Vec<Arc<WriterSchema>>> = LazyLock::new(|| {
    // A schema that is refused outright leaves no datum to read.
    let parse = |text| WriterSchema::parse(text, &[]).ok().map(Arc::new);
    include_str!("../writers.jsonl").lines().filter_map(parse).collect()
});

libfuzzer_sys::fuzz_target!(|payload: &[u8]| check_record(payload, &mut Registry(&WRITERS)));
