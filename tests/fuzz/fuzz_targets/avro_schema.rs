//! A writer schema of the fuzzer's own making, on the first line, and then a datum of it.
#![no_main]

use std::sync::Arc;

use lasthop_events::avro::WriterSchema;
use lasthop_fuzz::{Registry, check_record};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(end) = input.iter().position(|byte| *byte == b'\n') else { return };
    let Ok(text) = str::from_utf8(&input[..end]) else { return };
    if let Ok(schema) = WriterSchema::parse(text, &[]) {
        let payload = [&[0; 5], &input[end + 1..]].concat();
        check_record(&payload, &mut Registry(&[Arc::new(schema)]));
    }
});
