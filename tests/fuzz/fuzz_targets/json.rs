//! The splitter, and JSON and CloudEvents in each of its items.
#![no_main]

use std::io::Read;

use lasthop_events::avro::NoRegistry;
use lasthop_events::split::Splitter;
use lasthop_fuzz::check_record;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let whole = items(input, input.len());
    // A pipe or a socket hands over input in pieces of any size.
    let (head, tail) = input.split_at(input.len() / 2);
    assert_eq!(items(head.chain(tail), input.len()), whole, "the items depend on the reads");
    for (_, bytes) in &whole {
        check_record(bytes, &mut NoRegistry);
    }
});

fn items(source: impl Read, length: usize) -> Vec<(u64, Vec<u8>)> {
    let (mut splitter, mut items) = (Splitter::new(source), Vec::new());
    while let Some(item) = splitter.next_item().expect("memory can be read") {
        items.push((item.line, item.bytes.to_vec()));
        assert!(items.len() <= length, "the splitter does not advance");
    }
    items
}
