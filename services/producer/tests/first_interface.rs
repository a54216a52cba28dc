//! A program as it could be written against the first release. It is never edited to make it compile.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lasthop_producer::{
    Batch, Draft, Error, Event, EventType, Field, HttpProducer, KafkaConfig, KafkaProducer,
    Outcome, Pending, Refusal, Rejection, Timestamp,
};

fn is_about_a_send(event_type: EventType) -> bool {
    use EventType::*;
    match event_type {
        JobStarted | Heartbeat | JobFinished | Dismissed => false,
        DeliveryAttempted | Delivered | DeliveryFailed | Seen => true,
    }
}

fn is_envelope(field: Field) -> bool {
    use Field::*;
    match field {
        JobName | Kind | OriginSurface | OriginThread | ParentId | FinalSurface | FinalThread
        | WorkSurface | FallbackSurface | Notify | FailurePolicy | DeliverBy | Gated | DryRun => {
            true
        }
        Surface | Thread | Worker | Deadline | Outcome | Summary | ContentHash | ResultRef
        | DependsOn | AttemptId | MessageId | Part | Parts | RelayedBy | Actor | Labels => false,
    }
}

#[test]
fn its_enums_are_still_exhaustive_and_its_events_the_same() {
    let types: [EventType; 8] = EventType::ALL;
    assert_eq!(types.map(is_about_a_send).iter().filter(|it| **it).count(), 4);
    assert_eq!(Field::ALL.iter().filter(|field| is_envelope(**field)).count(), 14);
    assert_eq!((Field::Labels as usize, Field::named("witness")), (29, None));
    assert_eq!(
        EventType::Seen.fields(),
        [Field::Surface, Field::Thread, Field::Actor, Field::Labels]
    );

    let mut draft = Draft::new(EventType::named("Delivered").unwrap(), 7).at(Timestamp(0));
    draft.set(Field::Labels, BTreeMap::from([("team", "x")]).into());
    draft.set_named("message_id", "m".into());
    let event: Event = draft.with(Field::Surface, " Panel").build().unwrap();
    assert!(is_about_a_send(event.event_type()) && event.job_id() == "7");
    assert!(event.fields().iter().all(|(field, value)| event.get(*field) == Some(value)));
    assert_eq!(
        serde_json::to_string(&event).unwrap(),
        r#"{"type":"delivered","job_id":"7","occurred_at":"1970-01-01T00:00:00Z","surface":"panel","message_id":"m","labels":{"team":"x"}}"#
    );

    let nameless = Draft::new(EventType::Delivered, "").with(Field::Surface, "a");
    let Rejection { cause, message } = nameless.with(Field::MessageId, "m").build().unwrap_err();
    assert_eq!((cause.name(), &*message), ("missing_field", "job_id: missing"));
}

#[allow(dead_code, reason = "it only has to compile")]
async fn sends_in_every_way(events: Vec<Event>) -> Result<(), Error> {
    let http = HttpProducer::new("")?.token("").timeout(Duration::ZERO).retries(0);
    let Outcome { accepted: _, rejected, unknown_fields } = http.send(&[])?;
    let _: (Vec<Refusal>, BTreeSet<String>) = (rejected, unknown_fields);

    let kafka: lasthop_producer::kafka::KafkaProducer = KafkaProducer::new(KafkaConfig::new(""))?;
    let batch: Batch = events.iter().cloned().collect();
    kafka.send(batch.events().iter().map(|accepted| &accepted.event))?;
    kafka.send_batch(&batch)?;
    let _: [Pending; 2] = [kafka.enqueue(&events)?, kafka.enqueue_batch(&batch)?];
    kafka.send_async(Vec::new()).await?;
    kafka.send_batch_async(batch).await
}
