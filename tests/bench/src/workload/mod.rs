//! The seeded streams of events that every contender gets, and their true counts.
//!
//! The truth comes from what is sent, and shares no code with Lasthop's verdict.

mod agent;
mod agent_jobs;
mod plain;

use lasthop_events::{Event, Timestamp};
use serde_json::Value as Json;

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
/// How long ago a workload begins, which keeps it within the default window for another day.
const AGE: i64 = 6 * DAY;
const SURFACES: u64 = 20;

pub trait Stream: Iterator<Item = Event> {
    /// What an auditor must find once the stream has ended, and some ids from all through it.
    fn truth(&self) -> Json;
}

pub type Workload = Box<dyn Stream>;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kind {
    /// UUIDs, no labels, no children and prompt sightings
    Plain,
    /// Long ids, labels, children and late sightings
    Agent,
    /// The same events, sorted by type
    AgentSorted,
    /// The same jobs, half of them with a `depends_on`
    AgentDepends,
    /// The same jobs, each with an attempt, and its delivery and sighting as receipts
    AgentReceipts,
}

#[derive(clap::Args)]
pub struct Choice {
    #[arg(long)]
    workload: Kind,
    /// In events for the plain workload, and in jobs for the others
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    size: u32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

impl Choice {
    pub fn start(&self) -> Workload {
        match self.workload {
            Kind::Plain => Box::new(plain::Plain::new(self.size, self.seed, Timestamp::now())),
            kind => Box::new(agent::Agent::new(kind, self.size, self.seed, Timestamp::now())),
        }
    }
}

/// The surface that random bits pick, with the first few the busiest, and one of 100,000 threads.
fn address(bits: u64) -> (u64, u64) {
    ((bits % SURFACES).min((bits >> 16) % SURFACES), (bits >> 32) % 100_000)
}

fn surface_name(surface: u64) -> String {
    format!("surface-{surface:02}")
}

fn thread_name(thread: u64) -> String {
    format!("C{thread:08}")
}

fn uuid(job: u64, seed: u64) -> uuid::Uuid {
    let bits = xxhash_rust::xxh3::xxh3_128_with_seed(&job.to_le_bytes(), seed);
    uuid::Builder::from_random_bytes(bits.to_le_bytes()).into_uuid()
}

/// At most `count` of the items, evenly spaced.
fn spread<T>(items: impl ExactSizeIterator<Item = T>, count: usize) -> impl Iterator<Item = T> {
    let step = items.len().div_ceil(count).max(1);
    items.step_by(step)
}
