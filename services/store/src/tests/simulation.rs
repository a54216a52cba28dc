//! Runs the store's real threads through failed writes, crashes, damaged files, rebuilds, retention
//! and a moving clock.
//!
//! Each seed is one store, which follows a made-up partition to its end. After every restart, the
//! store must hold each offset once, give the oracle's verdicts, count and look up as its views do,
//! and equal a rebuild. `LASTHOP_SIMULATED_FAULTS` sets how many faults to reach, and
//! `LASTHOP_SIMULATION_SEED` the first seed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, mpsc};

use fastrand::Rng;
use lasthop_events::{Batch, FollowedTopic, Following, Position, Reading, Timestamp};
use parking_lot::Mutex;
use serde_json::Value;
use tempfile::TempDir;

use super::agreement::{EVERYTHING, assert_agrees_with_the_views, assert_lists_the_unmatched, sql};
use super::counters::{Figures, figures};
use super::damage::flip;
use super::properties::assert_same;
use super::{as_of, event, generate};
use crate::aggregates::updating::COUNTS_FILE;
use crate::db::database::{DATABASE_FILE, WAL_FILE};
use crate::db::faults::Faults;
use crate::projection::checkpoint::Generation;
use crate::state::file::index_path;
use crate::{Admin, Error, Proven, Store, StoreOptions, Writer};

/// After these steps fail, the write is tried again.
const RETRIED: [&str; 2] = ["write the log", "write the jobs' rows"];
/// These can stop the store. The last two fail although the commit has landed.
const FATAL: [&str; 4] =
    ["append to the state store", "sync the state store", "commit", "commit a rebuild"];
/// The faults that are not a step's.
const DAMAGE: [&str; 2] = ["damage a running store", "damage a stopped store"];
const FOR_GOOD: u32 = u32::MAX;

#[derive(Default)]
struct Plan {
    /// Which step is to fail, and how many times.
    next: Option<(&'static str, u32)>,
    has_struck: bool,
    /// How many plans have struck at each step.
    faults: BTreeMap<&'static str, u32>,
}

struct World {
    seed: u64,
    random: Rng,
    partition: Vec<Value>,
    acknowledged: usize,
    /// As they were last exported.
    counters: Figures,
    with_retention: bool,
    dir: TempDir,
    options: StoreOptions,
    plan: Arc<Mutex<Plan>>,
}

impl World {
    fn new(seed: u64, plan: Arc<Mutex<Plan>>) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut partition = generate::events(&mut random, 60);
        random.shuffle(&mut partition);
        let settings = Some(generate::SETTINGS.parse().unwrap());
        let (dir, options) =
            (TempDir::new().unwrap(), StoreOptions { settings, ..StoreOptions::default() });
        Self {
            seed,
            random,
            partition,
            acknowledged: 0,
            counters: Figures::new(),
            with_retention: seed % 2 == 1,
            dir,
            options,
            plan,
        }
    }

    fn plan(&mut self, next: Option<(&'static str, u32)>) {
        let mut plan = self.plan.lock();
        (plan.next, plan.has_struck) = (next, false);
    }

    fn plan_a_fault(&mut self) {
        let step = self.random.choice(RETRIED).unwrap();
        let next = match self.random.u8(..40) {
            0 => (step, FOR_GOOD),
            1..=3 => (FATAL[self.random.usize(..3)], 1),
            _ => (step, self.random.u32(1..3)),
        };
        self.plan(Some(next));
    }

    /// Opening writes too, and all the more if it has to rebuild.
    fn open(&mut self) -> Store {
        let plan = Arc::clone(&self.plan);
        let strikes = move |step: &'static str| {
            let Plan { next: Some((planned, times @ 1..)), has_struck, faults } = &mut *plan.lock()
            else {
                return false;
            };
            if *planned == step {
                *times -= 1;
                *faults.entry(step).or_default() += u32::from(!std::mem::replace(has_struck, true));
            }
            *planned == step
        };
        let faults = Faults { strikes: Some(Arc::new(strikes)) };
        loop {
            self.plan_a_fault();
            match Store::open_with(self.dir.path(), &self.options, faults.clone()) {
                Ok(store) => return store,
                Err(error) => assert_planned(&error),
            }
        }
    }

    fn some_time(&mut self) -> Timestamp {
        let seconds = self.random.choice([-7_000, -3_300, -240, 0, 1, 61, 301, 3_601, 11_000]);
        Timestamp(as_of().0 + seconds.unwrap() * 1_000_000)
    }

    fn batch(&self, offsets: std::ops::Range<usize>) -> Batch {
        let mut batch = Batch::default();
        for offset in offsets.clone() {
            let event = event(&self.partition[offset]);
            let position = Position { topic: "t".into(), partition: 0, offset: offset as i64 };
            batch.accept(
                Reading { event, unknown_fields: Vec::new() },
                Timestamp(0),
                Some(position),
            );
        }
        let at = |offset: usize| {
            let topic =
                FollowedTopic { next_offsets: [(0, offset as i64)].into(), ..Default::default() };
            Following { topics: [("t".to_owned(), topic)].into(), ..Following::default() }
        };
        batch.follows = (offsets.start > 0).then(|| at(offsets.start));
        batch.following = Some(at(offsets.end));
        batch
    }

    /// Gives the offset to go on from.
    fn check(&mut self, store: &Store) -> usize {
        self.plan(None);
        // Damage that no write has met yet must be found, and mended, before jobs are looked up.
        store.admin().check(&mut || true).unwrap_or_default();
        store.catch_up().unwrap();
        let (now, case) = (self.some_time(), format!("seed {}", self.seed));
        store.freeze_clock(now).unwrap();
        let (reader, log) = (store.reader(), store.log());
        let next = log.following.as_ref().map_or(0, |it| it.topics["t"].next_offsets[&0]) as usize;
        assert!(next >= self.acknowledged && log.next_seq == next as i64, "{case}");

        let rows = sql(&reader, "SELECT kafka_offset FROM events");
        let offsets = rows.iter().map(|row| row["kafka_offset"].as_u64().unwrap() as usize);
        let offsets: BTreeSet<usize> = offsets.collect();
        assert!(offsets.len() == rows.len() && offsets.last() < Some(&next), "{case}");
        assert!(self.with_retention || offsets.len() == next, "{case}");

        let events: Vec<Value> = offsets.iter().map(|at| self.partition[*at].clone()).collect();
        let verdicts =
            sql(&reader, &format!("SELECT {} FROM jobs ORDER BY id", lasthop_oracle::COLUMNS));
        let expected = lasthop_oracle::verdicts(
            &events,
            &reader.published.view().settings.deadlines,
            log.own_completeness,
            now,
        );
        assert_same(&verdicts, &expected, &events, &case);
        let jobs = assert_agrees_with_the_views(&reader, &case);
        assert_lists_the_unmatched(&reader, &events, &case);

        let copy = TempDir::new().unwrap();
        for name in
            [DATABASE_FILE, WAL_FILE].into_iter().filter(|it| self.dir.path().join(it).exists())
        {
            fs::copy(self.dir.path().join(name), copy.path().join(name)).unwrap();
        }
        let rebuilt = Store::open(copy.path(), &self.options).unwrap();
        assert_same(&sql(&rebuilt.reader(), EVERYTHING), &jobs, &events, &case);
        assert_lists_the_unmatched(&rebuilt.reader(), &events, &case);
        next
    }

    /// One thing that a service does. False if the store has stopped.
    fn step(&mut self, admin: &Admin, writer: &Writer, next: &mut usize) -> bool {
        self.plan_a_fault();
        match self.random.u8(..40) {
            0..4 => admin.projection.set_clock(Some(self.some_time())).is_ok(),
            4..8 if self.with_retention => {
                let dropped = admin.drop_expired(self.some_time(), &|| false);
                matches!(dropped, Ok(()) | Err(Error::Unavailable(_)))
            }
            8 => {
                if self.random.bool() {
                    self.plan(Some((FATAL[3], 1)));
                }
                admin.ask_for_rebuild();
                self.random.bool() || is_at_rest(admin)
            }
            9 => {
                let path = Generation::Current.state_file(self.dir.path());
                let file = fs::File::options().write(true).open(path).unwrap();
                let at = self.random.u64(..=file.metadata().unwrap().len());
                file.write_all_at(&[self.random.u8(..)], at).unwrap();
                self.count(DAMAGE[0]);
                true
            }
            _ => {
                // The second batch may be appended while the first is being projected.
                let mut outcomes = Vec::new();
                for _ in 0..self.random.usize(1..3) {
                    let end = (*next + self.random.usize(1..20)).min(self.partition.len());
                    let (stored, outcome) = mpsc::channel();
                    let stored = Box::new(move || stored.send(end).unwrap_or_default());
                    writer.offer(self.batch(*next..end), stored).unwrap_or_default();
                    outcomes.push(outcome);
                    *next = end;
                }
                outcomes.iter().all(|it| it.recv().map(|end| self.acknowledged = end).is_ok())
            }
        }
    }

    /// Moves the counters, whose write may meet a fault too. False if there are no counts.
    fn counters_only_rise(&mut self, admin: &Admin) -> bool {
        let Ok(Some(counts)) = admin.reader.count_caught_up(Proven::All) else { return false };
        let before = std::mem::replace(&mut self.counters, figures(&counts));
        let has_fallen = |(name, count): &(&String, &u64)| self.counters.get(*name) < Some(count);
        assert_eq!(before.iter().find(has_fallen), None, "seed {}", self.seed);
        true
    }

    /// Runs the store until it stops: by a fault, as if killed, or cleanly.
    fn serve(&mut self, store: Store, mut next: usize) {
        let admin = store.admin();
        let (writer, threads) = Writer::start(store, ()).unwrap();
        let steps = self.random.usize(4..40);
        let alive = (0..steps).all(|_| {
            next == self.partition.len()
                || self.step(&admin, &writer, &mut next)
                    && (self.random.u8(..4) > 0 || self.counters_only_rise(&admin))
        });
        self.plan(None);
        let is_checked = || is_at_rest(&admin) && admin.check(&mut || true).is_ok();
        let mut alive = alive && self.random.u8(..4) > 0;
        // The first check may only find the damage.
        alive = alive && (is_checked() || is_checked()) && is_at_rest(&admin);
        if alive {
            assert_agrees_with_the_views(&admin.reader, &format!("seed {}", self.seed));
        }
        if !alive || self.random.bool() {
            let cause = "a test made it fail".into();
            admin.reader.db.note_failure(Error::Failed { doing: "live".into(), cause });
        }
        threads.finish().unwrap_or_else(|error| assert_planned(&error));
    }

    fn count(&self, fault: &'static str) {
        *self.plan.lock().faults.entry(fault).or_default() += 1;
    }

    /// What a power cut, a disk or an operator may do to the files that can be made again.
    fn damage(&mut self) {
        let [state, next] =
            [Generation::Current, Generation::Next].map(|it| it.state_file(self.dir.path()));
        let files = [index_path(&state), self.dir.path().join(COUNTS_FILE), state, next];
        let path = &self.random.choice(files).unwrap();
        let Ok(mut bytes) = fs::read(path) else { return };
        match self.random.u8(..6) {
            0 => fs::remove_file(path).unwrap(),
            1 => fs::write(path, &bytes[..self.random.usize(..=bytes.len())]).unwrap(),
            2 => {
                bytes.extend((0..100).map(|_| self.random.u8(..)));
                fs::write(path, bytes).unwrap();
            }
            3 if !bytes.is_empty() => flip(path, self.random.u64(..bytes.len() as u64)),
            _ => return,
        }
        self.count(DAMAGE[1]);
    }

    /// Gives the number of restarts.
    fn run(mut self) -> u32 {
        for restarts in 0.. {
            let store = self.open();
            let next = self.check(&store);
            if next == self.partition.len() {
                return restarts;
            }
            self.serve(store, next);
            self.damage();
        }
        unreachable!("the partition has an end")
    }
}

/// Waits until all is projected and no rebuild is due. False if the store has stopped first.
fn is_at_rest(admin: &Admin) -> bool {
    while admin.reader.db.check_writable().is_ok() {
        let is_rebuilt = admin.reader.status().rebuild.is_none();
        if is_rebuilt && admin.projection.when_caught_up(|_| Ok(())).is_ok() {
            return true;
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    false
}

fn assert_planned(error: &Error) {
    assert!(error.to_string().ends_with("a test made it fail"), "{error}");
}

#[test]
fn no_fault_loses_an_event_or_falsifies_a_count() {
    let number = |name, default| std::env::var(name).map_or(default, |n| n.parse::<u32>().unwrap());
    let (wanted, first) =
        (number("LASTHOP_SIMULATED_FAULTS", 300), number("LASTHOP_SIMULATION_SEED", 0));
    let (plan, mut stores, mut restarts) = (Arc::<Mutex<Plan>>::default(), 0, 0);
    let enough = |faults: &BTreeMap<_, u32>| {
        faults.values().sum::<u32>() >= wanted
            && faults.len() == RETRIED.len() + FATAL.len() + DAMAGE.len()
    };
    while !enough(&plan.lock().faults) {
        assert!(stores < wanted, "some step never failed: {:?}", plan.lock().faults);
        restarts += World::new((first + stores).into(), Arc::clone(&plan)).run();
        stores += 1;
    }
    println!("{stores} stores, {restarts} restarts, faults: {:?}", plan.lock().faults);
}
