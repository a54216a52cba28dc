//! Watches whether topics are compacted, which leaves a job only its last event.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::native::Admin;

const ASK_EVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Compaction(BTreeMap<String, Policy>);

#[derive(Default)]
struct Policy {
    /// As last read, which stands while it cannot be.
    compacted: bool,
    unreadable: bool,
    asked_at: Option<Instant>,
}

impl Compaction {
    /// A client that may not read the policy gets a warning, and is taken at its word.
    pub(crate) fn of(
        &mut self,
        topic: &str,
        admin: &Admin,
        stop: &AtomicBool,
    ) -> Result<bool, String> {
        let known = self.0.entry(topic.to_owned()).or_default();
        if known.asked_at.is_none_or(|last| last.elapsed() >= ASK_EVERY) {
            match admin.setting(topic, "cleanup.policy", stop) {
                Ok(Some(policy)) => {
                    (known.compacted, known.unreadable) = (policy.contains("compact"), false);
                }
                Ok(None) => return Err(format!("not every broker knows topic {topic} yet")),
                Err(_) if known.unreadable || stop.load(Ordering::Relaxed) => {}
                Err(cause) => {
                    known.unreadable = true;
                    tracing::warn!(
                        "cannot read the cleanup.policy of Kafka topic {topic}, so compaction \
                         would go unnoticed: {cause}. Allow DescribeConfigs on the topic"
                    );
                }
            }
            known.asked_at = Some(Instant::now());
        }
        Ok(known.compacted)
    }
}
