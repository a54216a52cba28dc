//! Tests of the whole store, against real DuckDB.

mod agreement;
mod clock;
mod counters;
mod damage;
mod erasing;
mod generate;
mod golden;
mod lifecycle;
mod properties;
mod publishing;
mod receipts;
mod retention;
mod sandbox;
mod schedules;
mod shards;
mod simulation;
mod state;

use std::path::{Path, PathBuf};

use lasthop_events::{Arrival, Event, Timestamp, json};
use serde_json::Value;
use tempfile::TempDir;

use crate::projection::checkpoint::Generation;
use crate::{Limits, NamedQuery, Page, Rows, Store, StoreOptions};

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

/// When the scenarios and the generated jobs are judged.
fn as_of() -> Timestamp {
    time("2026-09-01T16:00:00Z")
}

fn event(json: &Value) -> Event {
    json::read(json.to_string().as_bytes(), Arrival::at(as_of())).unwrap().event
}

fn repository() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

/// The lines of the scenario files of one kind.
fn scenarios(kind: &str) -> Vec<Value> {
    let read = |name| {
        std::fs::read_to_string(repository().join(format!("schemas/examples/{name}.{kind}.jsonl")))
    };
    let files = [
        "evidence",
        "handoffs",
        "last-hop",
        "lost-answers",
        "receipts",
        "second-tries",
        "silent-thread",
    ]
    .map(|name| read(name).unwrap());
    files.iter().flat_map(|file| file.lines()).map(|line| line.parse().unwrap()).collect()
}

fn objects(rows: &Rows) -> Vec<Value> {
    rows.objects().map(Value::Object).collect()
}

fn ids(scratch: &mut Scratch, from: &str) -> Value {
    scratch.sql(&format!("SELECT list(DISTINCT job_id ORDER BY job_id) AS ids FROM {from}"))[0]["ids"].take()
}

/// A store whose clock stands at `as_of`.
struct Scratch {
    store: Store,
    options: StoreOptions,
    dir: TempDir,
}

impl Scratch {
    fn new(settings: &str) -> Self {
        Self::with(StoreOptions {
            settings: Some(settings.parse().unwrap()),
            ..StoreOptions::default()
        })
    }

    fn with(options: StoreOptions) -> Self {
        let dir = TempDir::new().unwrap();
        let store = Store::open(dir.path(), &options).unwrap();
        store.freeze_clock(as_of()).unwrap();
        Self { store, options, dir }
    }

    fn of_scenarios() -> Self {
        let mut scratch = Self::new("");
        scratch.commit(&scenarios("events"));
        scratch
    }

    fn commit(&mut self, events: &[Value]) {
        self.store.commit(events.iter().map(event).collect()).unwrap();
    }

    /// Reopens the store without closing it, as after a crash.
    fn restart(self) -> Self {
        let Self { store, options, dir } = self;
        drop(store);
        Self { store: Store::open(dir.path(), &options).unwrap(), options, dir }
    }

    fn rebuilt(mut self) -> Self {
        self.options.rebuild = true;
        self = self.restart();
        self.options.rebuild = false;
        self
    }

    /// One that may write, as no user's can.
    fn connection(&self) -> duckdb::Connection {
        self.store.reader().db.connect().unwrap()
    }

    fn state_file(&self) -> PathBuf {
        Generation::Current.state_file(self.dir.path())
    }

    fn sql(&mut self, statement: &str) -> Vec<Value> {
        objects(&self.store.reader().sql(statement, Limits::NONE).unwrap())
    }

    fn query(&mut self, name: &str) -> Rows {
        let query = NamedQuery::find(name).unwrap();
        self.store.reader().query(query, &[], Page::default(), Limits::NONE).unwrap()
    }
}
