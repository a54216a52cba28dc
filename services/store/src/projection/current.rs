//! The projection that answers, and the one lock under which it changes.

use std::sync::Arc;

use duckdb::Connection;
use lasthop_events::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use crate::aggregates::sums::Rules;
use crate::aggregates::updating::Aggregates;
use crate::db::database::Database;
use crate::error::{Doing, Error, Result};
use crate::log::append::Log;
use crate::log::state::LogState;
use crate::projection::checkpoint::{Checkpoint, Generation};
use crate::projection::feed::Feed;
use crate::projection::projector::{Projector, Surroundings};
use crate::projection::view::{Published, View};
use crate::schedules::{self, Schedules};
use crate::settings::Settings;

pub(crate) struct Projection {
    pub(crate) around: Surroundings,
    pub(crate) feed: Feed,
    /// `None` from when it meets damage, or finds no state store, until a rebuild ends.
    pub(super) projector: Mutex<Option<Projector>>,
    pub(super) rebuilding: Mutex<()>,
}

/// What readers see of a projection that is at this checkpoint, but for its state store.
pub(crate) fn publish(
    db: &Database,
    checkpoint: &Checkpoint,
    settings: Settings,
) -> Result<Published> {
    let as_of = "SELECT epoch_us(max(as_of)) FROM clock";
    let as_of = db.connect()?.query_row(as_of, [], |row| row.get(0)).doing("read the clock")?;
    let at = (checkpoint.offset, checkpoint.state);
    let aggregates = Aggregates::resume(&db.place.dir, at, &settings.metric_labels);
    let view = View {
        projected: checkpoint.offset,
        flushed: checkpoint.offset,
        has_rows: checkpoint.has_sound_rows(),
        has_receipts: checkpoint.has_receipts,
        settings: Arc::new(settings),
        as_of: Option::map(as_of, Timestamp),
        clock: db.clock.clone(),
        ..View::default()
    };
    Ok(Published { view: watch::Sender::new(view), aggregates })
}

impl Projection {
    /// Asks for a rebuild if it cannot go on from its checkpoint, or one was left unfinished.
    pub(crate) fn open(db: Arc<Database>, log: Arc<Log>, settings: Settings) -> Result<Self> {
        let connection = db.connect()?;
        let checkpoint = Checkpoint::load(&connection, Generation::Current)?.unwrap_or_default();
        let published = Arc::new(publish(&db, &checkpoint, settings)?);
        let (feed, around) = (Feed::new(log.state().end()), Surroundings { db, log, published });
        let projector = Projector::resume(&around, Generation::Current, checkpoint)?;
        let published = &around.published;
        published.view.send_modify(|view| {
            (view.state, view.is_halted) =
                (projector.as_ref().map(Projector::state), projector.is_none());
        });
        if !checkpoint.has_sound_rows() {
            published.ask_for_rebuild("this release judges differently");
        } else if projector.is_none() {
            published
                .ask_for_rebuild("the state store is missing, damaged or from another release");
        } else if Checkpoint::load(&connection, Generation::Next)?.is_some() {
            published.ask_for_rebuild("an earlier rebuild was interrupted");
        }
        Ok(Self { around, feed, projector: Mutex::new(projector), rebuilding: Mutex::new(()) })
    }

    /// Runs `work` on the projector. If that meets damage, the projector stops and a rebuild takes
    /// over. Any other failure stops the store.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Projector) -> Result<T>) -> Result<T> {
        let Surroundings { db, published, .. } = &self.around;
        let mut projector = self.projector.lock();
        let done = projector.as_mut().ok_or_else(|| published.view().unavailable()).and_then(work);
        let done = done.map_err(|error| {
            if projector.take().is_some() {
                published.view.send_modify(|view| view.is_halted = true);
            }
            db.note_failure(published.mend(error))
        });
        MutexGuard::unlock_fair(projector);
        done
    }

    /// The same, once it has projected and flushed all that has been appended.
    pub(crate) fn when_caught_up<T>(
        &self,
        work: impl FnOnce(&mut Projector) -> Result<T>,
    ) -> Result<T> {
        self.with(|projector| {
            projector.follow(self.feed.take())?;
            projector.flush()?;
            work(projector)
        })
    }

    /// Projects what has been appended, and flushes if that is due. Says whether to call it again
    /// soon, even if nothing more is appended.
    pub(crate) fn advance(&self) -> Result<bool> {
        let advanced = self.with(|projector| {
            projector.follow(self.feed.take())?;
            projector.flush_when_due()
        });
        if let Err(Error::Unavailable(_)) = advanced {
            // The rebuild reads the log instead.
            drop(self.feed.take());
            return Ok(false);
        }
        advanced
    }

    /// Leaves files that spare the next start some work.
    pub(crate) fn close(&self) -> Result<()> {
        let Surroundings { db, published, .. } = &self.around;
        let saved = self.when_caught_up(|projector| {
            let (Checkpoint { offset, state, .. }, dir) = (projector.checkpoint(), &db.place.dir);
            published.aggregates.save(db, (offset, state));
            projector.state().store.save_index(&Generation::Current.state_file(dir), state);
            Ok(())
        });
        if let Err(Error::Unavailable(_)) = saved { Ok(()) } else { saved }
    }

    /// Puts other settings in force. A schedule that is new or changed counts as set at `set_at`.
    pub(crate) fn configure(&self, settings: Settings, set_at: Timestamp) -> Result<()> {
        let configure = |state: &mut LogState| {
            state.warnings.configure(settings.window, &settings.expected_fields);
        };
        self.around.log.update(configure)?;
        self.rejudge(
            set_at,
            |view| view.settings = Arc::new(settings.clone()),
            |db| settings.save(db),
        )
    }

    /// Makes jobs be judged at `time`, or with `None` at the time of each query.
    pub(crate) fn set_clock(&self, time: Option<Timestamp>) -> Result<()> {
        let set = "UPDATE clock SET as_of = make_timestamptz(?::BIGINT)";
        let write = |db: &Connection| {
            db.execute(set, [time.map(|time| time.0)]).map(drop).doing("set the clock")
        };
        self.rejudge(self.around.db.clock.now(), |view| view.as_of = time, write)
    }

    /// Counts each schedule from its first run, or with none from the earliest event.
    pub(crate) fn backdate_schedules(&self) -> Result<()> {
        self.rejudge(self.around.db.clock.now(), |_| {}, schedules::rows::backdate)
    }

    /// Judges the schedules anew once a day, since their due times are listed only so far ahead.
    pub(crate) fn renew_schedules(&self) -> Result<()> {
        let view = self.around.published.view();
        match !view.is_halted && view.schedules.need_renewal(view.now()) {
            true => self.rejudge(self.around.db.clock.now(), |_| {}, |_| Ok(())),
            false => Ok(()),
        }
    }

    /// Changes what jobs are judged by, in the view and in its table, and judges the schedules anew.
    /// Those go by the jobs' rows, so with no projector that is left to the end of the rebuild.
    fn rejudge(
        &self,
        set_at: Timestamp,
        change: impl Fn(&mut View),
        write: impl Fn(&Connection) -> Result<()>,
    ) -> Result<()> {
        let Surroundings { db, log, published } = &self.around;
        let apply = |has_projector: bool| {
            let mut view = published.view();
            change(&mut view);
            let schedules = db.transact(|db| {
                write(db)?;
                let judge = || Schedules::set(db, &view.settings, set_at, view.now());
                has_projector.then(judge).transpose().map_err(Error::blame_bad_block)
            })?;
            let labels = &view.settings.metric_labels;
            let labels_change = published.view().settings.metric_labels != *labels;
            published.aggregates.reconfigure(labels_change, || {
                published.view.send_modify(|view| {
                    change(view);
                    view.schedules = schedules.unwrap_or_default();
                });
            });
            // What has been delivered so far keeps its old deadlines in the counters, so they go over to
            // the new ones before more comes. If that fails, the next count does it.
            let rules = Rules::of(&view.settings, &log.state());
            if Aggregates::counters_differ_from(db, &rules).unwrap_or(false) {
                published.count(db, log, None).unwrap_or_default();
            }
            Ok(())
        };
        loop {
            let with_projector = |projector: &mut Projector| {
                let mut view = published.view();
                change(&mut view);
                let known = schedules::rows::load(&projector.flushed_connection()?)?;
                projector.announce_runs(&view, |name| !known.contains_key(name))?;
                apply(true)
            };
            match self.with(with_projector) {
                Err(Error::Unavailable(_)) => {}
                other => return other,
            }
            // A rebuild may have ended meanwhile.
            let projector = self.projector.lock();
            if projector.is_none() {
                return apply(false);
            }
        }
    }
}
