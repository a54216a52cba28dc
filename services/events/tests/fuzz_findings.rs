//! Inputs that failed under the targets of tests/fuzz, and hostile ones that must stay harmless.

use std::sync::Arc;

use lasthop_events::avro::{self, Container, NoRegistry, SchemaId, SchemaSource, WriterSchema};
use lasthop_events::{
    Arrival, Cause, Draft, EventType, Field, MAX_EVENT_BYTES, ReadError, Reading, Record,
    Rejection, read_record,
};

struct OneSchema(Arc<WriterSchema>);

impl SchemaSource for OneSchema {
    fn writer_schema(&mut self, _: SchemaId, _: &str) -> Result<Arc<WriterSchema>, ReadError> {
        Ok(self.0.clone())
    }
}

fn read(payload: &[u8], registry: &mut dyn SchemaSource) -> Result<Reading, Rejection> {
    let record = Record::new(payload, Arrival::now());
    read_record(record, registry).map_err(|error| match error {
        ReadError::Rejected(rejection) => rejection,
        ReadError::TryAgain(why) => panic!("nothing here can be down: {why}"),
    })
}

fn long(value: u64) -> Vec<u8> {
    let (mut zigzag, mut bytes) = (value << 1, Vec::new());
    while zigzag > 0x7F {
        bytes.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    bytes.push(zigzag as u8);
    bytes
}

fn string(text: &str) -> Vec<u8> {
    [long(text.len() as u64), text.into()].concat()
}

/// The schema of a `seen` with one more field, of this type.
fn seen_with(extra: &str) -> String {
    let fields = format!(r#"{{"name":"job_id","type":"string"}},{{"name":"x","type":{extra}}}"#);
    format!(r#"{{"type":"record","name":"Seen","fields":[{fields}]}}"#)
}

/// Reads a Confluent record of `seen_with(extra)`, in which that field has these bytes.
fn read_extra(extra: &str, bytes: &[u8]) -> Result<Reading, Rejection> {
    let mut registry = OneSchema(Arc::new(WriterSchema::parse(&seen_with(extra), &[])?));
    read(&[&[0; 5], &string("r-1")[..], bytes].concat(), &mut registry)
}

/// A container of `seen` events. Each block is the count that it claims, and its job ids.
fn container(blocks: &[(u64, &[&str])]) -> Vec<u8> {
    let sync = vec![b'S'; 16];
    let metadata = [long(1), string("avro.schema"), string(&seen_with(r#""null""#)), long(0)];
    let mut file = [avro::MAGIC, &metadata.concat(), &sync].concat();
    for (count, ids) in blocks {
        let data: Vec<u8> = ids.iter().flat_map(|id| string(id)).collect();
        file.extend([long(*count), long(data.len() as u64), data, sync.clone()].concat());
    }
    file
}

/// How many events the file gives, or `None` if it is reported as damaged.
fn whole_events(file: &[u8]) -> Option<usize> {
    let records = Container::new(file, Arrival::now()).ok()?;
    records.take(1_000).collect::<Result<Vec<_>, _>>().ok().map(|events| events.len())
}

#[test]
fn an_event_accepted_near_the_size_limit_is_still_accepted_from_kafka() {
    let accepted = (MAX_EVENT_BYTES - 2_000..=MAX_EVENT_BYTES).rev().find_map(|length| {
        let draft = Draft::new(EventType::JobFinished, "r".repeat(512));
        draft.with(Field::Summary, "x".repeat(length)).build().ok()
    });
    let event = accepted.expect("an event well within the limit is accepted");
    for schema_id in [None, Some(1)] {
        let schema = WriterSchema::parse(avro::schema_text(event.event_type()), &[]).unwrap();
        let mut payload = Vec::new();
        avro::write(&event, schema_id, &mut payload);
        let again = read(&payload, &mut OneSchema(Arc::new(schema)));
        assert_eq!(again.map(|reading| reading.event == event), Ok(true));
    }
}

#[test]
fn long_numeric_ids_do_not_outgrow_the_limit_as_avro() {
    // Each takes one byte more in Avro than in JSON.
    let ids = vec!["1".repeat(64); 1_005].join(",");
    let json = format!(r#"{{"type":"job_finished","job_id":"r","depends_on":[{ids}]}}"#);
    assert!(json.len() <= MAX_EVENT_BYTES);
    match read(json.as_bytes(), &mut NoRegistry) {
        Ok(reading) => {
            let mut payload = Vec::new();
            avro::write(&reading.event, None, &mut payload);
            assert!(payload.len() <= MAX_EVENT_BYTES, "{} bytes as Avro", payload.len());
        }
        Err(rejection) => assert_eq!(rejection.cause, Cause::TooLarge),
    }
}

#[test]
fn an_empty_block_does_not_hide_the_rest_of_a_container() {
    let events = whole_events(&container(&[(1, &["a"]), (0, &[]), (1, &["b"])]));
    assert!(matches!(events, Some(2) | None), "{events:?} events passed as the whole file");
}

#[test]
fn a_block_with_more_records_than_it_claims_does_not_pass_as_whole() {
    let events = whole_events(&container(&[(1, &["a", "b"]), (1, &["c"])]));
    assert!(matches!(events, Some(3) | None), "{events:?} events passed as the whole file");
}

#[test]
fn a_container_that_is_cut_within_a_block_does_not_pass_as_whole() {
    // So many records that the block's count takes two bytes.
    let file = container(&[(1, &["a"]), (100, &["b"; 100])]);
    assert_eq!(whole_events(&file), Some(101));
    for end in container(&[(1, &["a"])]).len() + 1..file.len() {
        assert_eq!(whole_events(&file[..end]), None, "cut at {end} of {}", file.len());
    }
}

#[test]
fn a_block_that_claims_endless_records_is_damage() {
    assert_eq!(whole_events(&container(&[(1 << 40, &["a"])])), None);
}

#[test]
fn recursion_is_refused_before_the_stack_ends() {
    let linked = r#"["null","Seen"]"#;
    assert!(read_extra(linked, &[2, 0, 0]).is_ok());
    let deep = [[2, 0].repeat(30_000), vec![0]].concat();
    assert_eq!(read_extra(linked, &deep).unwrap_err().cause, Cause::Malformed);

    let endless = r#"{"type":"record","name":"Loop","fields":[{"name":"again","type":"Loop"}]}"#;
    assert_eq!(read_extra(endless, &[]).unwrap_err().cause, Cause::Malformed);
}

#[test]
fn items_that_take_no_bytes_cannot_fill_the_memory() {
    let nulls = r#"{"type":"array","items":"null"}"#;
    assert!(read_extra(nulls, &[long(3), long(0)].concat()).is_ok());
    for blocks in [long(1 << 40), long(200_000).repeat(15_000)] {
        let refused = read_extra(nulls, &[blocks, long(0)].concat()).unwrap_err();
        assert_eq!(refused.cause, Cause::Malformed);
    }
}
