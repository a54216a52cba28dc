//! What the fuzz targets share: the rule that every accepted event must keep.

use std::sync::Arc;

use lasthop_events::avro::{self, NoRegistry, SchemaId, SchemaSource, WriterSchema};
use lasthop_events::{
    CloudContext, Event, MAX_EVENT_BYTES, ReadError, Reading, Arrival, Record, Timestamp,
    read_record,
};

/// A fixed time, in 2027, so that a finding can be replayed.
const NOW: Timestamp = Timestamp(1_800_000_000_000_000);
pub const ARRIVAL: Arrival = Arrival { received_at: NOW, default_time: NOW };

/// A registry that answers every id with one of its schemas.
pub struct Registry<'a>(pub &'a [Arc<WriterSchema>]);

impl SchemaSource for Registry<'_> {
    fn writer_schema(&mut self, id: SchemaId, _: &str) -> Result<Arc<WriterSchema>, ReadError> {
        let id = if let SchemaId::Number(number) = id { number } else { 0 };
        Ok(self.0[id as usize % self.0.len()].clone())
    }
}

/// Reads a Kafka record, both plain and as the data of a binary-mode CloudEvent.
pub fn check_record(payload: &[u8], registry: &mut dyn SchemaSource) {
    let context = CloudContext {
        event_type: Some("com.example.delivered".into()),
        subject: Some("r-1".into()),
        ..CloudContext::default()
    };
    for cloud in [None, Some(&context)] {
        let record = Record { cloud, ..Record::new(payload, ARRIVAL) };
        match read_record(record, registry) {
            Ok(reading) => round_trip(&reading.event),
            Err(_) => drop(record.job_ids(registry)),
        }
    }
}

/// An event that changed on its way through Kafka, or out of the store, could change a verdict.
pub fn round_trip(event: &Event) {
    let json = serde_json::to_vec(event).expect("an event serializes");
    let mut single_object = Vec::new();
    avro::write(event, None, &mut single_object);
    // The limit is on each encoding, and escapes can take JSON past it. Avro is what Lasthop
    // itself sends on, so that must always fit.
    let forms = [Some(single_object), (json.len() <= MAX_EVENT_BYTES).then_some(json)];
    for payload in forms.iter().flatten() {
        let again = read_record(Record::new(payload, ARRIVAL), &mut NoRegistry);
        let expected = Reading { event: event.clone(), unknown_fields: Vec::new() };
        assert_eq!(again.expect("an accepted event is accepted again"), expected);
    }
}
