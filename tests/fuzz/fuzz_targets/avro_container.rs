//! Container files, which carry their own schema and codec.
#![no_main]

use lasthop_events::avro::Container;
use lasthop_fuzz::{ARRIVAL, round_trip};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Ok(records) = Container::new(file, ARRIVAL) {
        records.flatten().for_each(|reading| round_trip(&reading.event));
    }
});
