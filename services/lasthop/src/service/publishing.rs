//! `serve --publish`: keeps each job's latest row in a compacted topic.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use lasthop_events::{Clock, Timestamp};
use lasthop_kafka::ThrottledWarning;
use lasthop_producer::RecordProducer;
use lasthop_server::Auditor;
use lasthop_store::{Changes, Error, Publisher};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

const POLL: Duration = Duration::from_millis(100);
/// A round rests this many times as long as it took, within these bounds.
const REST: u32 = 3;
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(10);

pub struct Publishing {
    pub publisher: Publisher,
    pub topic: RecordProducer,
    /// When the topic last had every verdict.
    pub published_at: Arc<Mutex<Timestamp>>,
}

impl Publishing {
    /// Publishes only while the service is caught up, since a backlog is full of jobs that look lost.
    pub fn start(self, auditor: Auditor, clock: Clock, stop: CancellationToken) -> JoinHandle<()> {
        let Self { mut publisher, topic, published_at } = self;
        thread::spawn(move || {
            let _stops_the_service = stop.clone().drop_guard();
            let (mut warning, mut next_round) = (ThrottledWarning::default(), Instant::now());
            let mut send = |changes: &Changes| match stop.is_cancelled() {
                true => Err(Error::Unavailable("the service is stopping".to_owned())),
                false => topic.set(changes).map_err(|error| Error::Unavailable(error.to_string())),
            };
            while !stop.is_cancelled() {
                let (began, now) = (Instant::now(), clock.now());
                if began < next_round || !auditor.is_caught_up() {
                    thread::sleep(POLL);
                    continue;
                }
                match publisher.publish(&mut send) {
                    Ok(()) => {
                        *published_at.lock() = now;
                        warning.clear("the verdicts are published again");
                    }
                    Err(_) if stop.is_cancelled() => {}
                    Err(error) => warning
                        .log(format_args!("cannot publish the verdicts, and will retry: {error}")),
                }
                next_round =
                    Instant::now() + (began.elapsed() * REST).clamp(SHORTEST_REST, LONGEST_REST);
            }
        })
    }
}
