//! The producer and the consumer against a real broker from scripts/kafka.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use lasthop_events::{
    Arrival, Batch, Cause, Clock, Draft, Event, EventType, Field, Following, Reading, Record,
    Rejected, Timestamp,
};
use lasthop_kafka::{Consumer, Sink, Subscription};
use lasthop_producer::v2::KafkaProducer;
use lasthop_producer::{DEFAULT_TOPIC, KafkaConfig, partition_of};
use tempfile::TempDir;

struct Broker {
    directory: TempDir,
    address: String,
}

impl Broker {
    fn start() -> Self {
        let free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
        let first = 20_000 + (std::process::id() % 10_000) as u16;
        let port = (first..32_000).find(|port| free(*port) && free(port + 1)).unwrap();
        let mut broker = Self { directory: TempDir::new().unwrap(), address: String::new() };
        broker.address = broker.script(&["start", "--port", &port.to_string()]);
        assert!(!broker.address.is_empty(), "scripts/kafka did not start a broker");
        broker
    }

    fn script(&self, args: &[&str]) -> String {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/kafka"));
        script.args(args).arg("--dir").arg(self.directory.path()).stderr(Stdio::inherit());
        String::from_utf8(script.output().unwrap().stdout).unwrap().trim().to_owned()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.script(&["stop"]);
    }
}

#[derive(Default)]
struct Memory(Mutex<Vec<Batch>>);

impl Sink for Memory {
    fn submit(&self, batch: Batch) -> bool {
        self.0.lock().unwrap().push(batch);
        true
    }

    fn forward(&self, _: &[(i32, Vec<u8>)]) -> Result<(), String> {
        unreachable!("it is no shard")
    }

    fn committed(&self) -> Option<Following> {
        self.0.lock().unwrap().last()?.following.clone()
    }
}

/// Follows the topic from the sink's positions until it has caught up.
fn catch_up(config: &KafkaConfig, sink: &Memory) {
    let (config, topics) = (config.clone(), vec![DEFAULT_TOPIC.to_owned()]);
    let subscription =
        Subscription { config, topics, partitions: None, registry: None, accept_new_log: false };
    let consumer = Consumer::new(subscription, sink.committed(), Clock::system()).unwrap();
    let progress = consumer.progress();
    let caught_up = || sink.committed().is_some_and(|at| progress.lag(&at).behind.is_none());
    let deadline = Instant::now() + Duration::from_secs(120);
    thread::scope(|scope| {
        let running = scope.spawn(|| consumer.run(sink));
        while !caught_up() && !running.is_finished() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(20));
        }
        progress.stop();
        running.join().unwrap().unwrap();
    });
    assert!(Instant::now() < deadline, "the consumer never caught up");
}

fn delivered(number: usize) -> Event {
    let draft = Draft::new(EventType::Delivered, format!("job-{number}-é"));
    draft.with(Field::Surface, "panel").build().unwrap()
}

#[test]
fn what_is_produced_is_followed_exactly_once_across_a_restart() {
    let broker = Broker::start();
    let config = KafkaConfig::new(&broker.address).property("message.timeout.ms", "60000");
    let (producer, sink) = (KafkaProducer::new(config.clone()).unwrap(), Memory::default());
    let events: Vec<Event> = (0..20_000).map(delivered).collect();
    let (early, late) = events.split_at(15_000);

    producer.send(early).unwrap();
    catch_up(&config, &sink);
    assert_eq!(sink.0.lock().unwrap().iter().map(Batch::records).sum::<usize>(), early.len());

    let mut batch = Batch::default();
    for (place, event) in late.iter().cloned().enumerate() {
        let unknown_fields =
            (1..=3).contains(&place).then(|| "surfce".into()).into_iter().collect();
        batch.accept(Reading { event, unknown_fields }, Timestamp::now(), None);
    }
    let huge = vec![0xFF; 2_000_000];
    let (rejection, record) =
        (Cause::TooLarge.because("too large"), Record::new(&huge, Arrival::now()));
    batch.reject(Rejected::new(rejection, record, "http item 7".to_owned()));
    producer.send_batch(&batch).unwrap();
    catch_up(&config, &sink);

    let batches = sink.0.into_inner().unwrap();
    let read: Vec<_> = batches.iter().flat_map(Batch::events).collect();
    let rejects: Vec<_> = batches.iter().flat_map(Batch::rejects).collect();
    assert_eq!(read.len(), events.len());
    let distinct: BTreeSet<_> = read.iter().map(|accepted| &accepted.event).collect();
    assert!(distinct == events.iter().collect());
    for accepted in read {
        let partition = accepted.position.as_ref().unwrap().partition;
        assert_eq!(partition.unsigned_abs(), partition_of(accepted.event.job_id(), 12));
    }
    let [rejected] = rejects[..] else { panic!("{} rejects", rejects.len()) };
    assert_eq!(rejected.rejection, Cause::TooLarge.because("too large"));
    assert_eq!((rejected.source.as_str(), rejected.payload.len()), ("http item 7", 256 * 1024));
    let misspelt = batches.iter().filter_map(|batch| batch.anomalies.unknown_fields.get("surfce"));
    assert_eq!(misspelt.sum::<u64>(), 3);
    let warned = batches
        .iter()
        .flat_map(|batch| batch.warnings().iter().map(|(place, _)| &batch.events()[*place].event));
    assert!(warned.collect::<BTreeSet<_>>() == late[1..=3].iter().collect());
}
