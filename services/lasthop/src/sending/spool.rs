//! The directory that keeps events while Lasthop is down.
//!
//! The clients share its format, which docs/reference/spool.md gives. It needs no lock, because a file
//! appears whole and an event that is sent twice changes no verdict.

use std::env;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use lasthop_events::{
    Arrival, Batch, Clock, Draft, EVENTS_LOST, Event, EventType, Field, Reading, Scope, Timestamp,
    json,
};
use lasthop_producer::Refusal;

use super::service_names::ServiceNames;
use super::warn;

const LIMIT_BYTES: u64 = 64 * 1024 * 1024;
/// What the smallest file takes on disk. Counting it bounds the number of files too.
const BLOCK_BYTES: u64 = 4096;
const FILE_BYTES: usize = 256 * 1024;
const REQUEST_BYTES: usize = 512 * 1024;
/// With the rest of a file's name, this stays under the usual limit of 255 bytes.
const NAME_LENGTH: usize = 180;
/// Another service's events that have waited for so long may have nobody left to send them.
const STRANDED_AFTER: Duration = Duration::from_secs(86_400);

/// The files of one service. A directory may hold those of several.
pub struct Spool {
    /// New files go to the first. There is none for a user who has no home.
    directories: Vec<PathBuf>,
    service: String,
    clock: Clock,
}

/// Files whose events are in a batch, and which stay until that has been sent.
pub struct Taken {
    files: Vec<PathBuf>,
    damaged: Vec<PathBuf>,
}

impl Spool {
    pub fn new(chosen: Option<&Path>, names: &ServiceNames, clock: Clock) -> Self {
        let usual = || {
            let state = env::var_os("XDG_STATE_HOME").filter(|it| !it.is_empty());
            let state = state.map(PathBuf::from);
            let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")))?;
            // Earlier releases kept a directory for each spelling of the destination.
            Some(names.all().map(|name| state.join("lasthop/spool").join(name)).collect())
        };
        let directories = chosen.map(|it| vec![it.to_owned()]).or_else(usual).unwrap_or_default();
        let name = names.usual();
        let service = name[name.len().saturating_sub(NAME_LENGTH)..].to_owned();
        Self { directories, service, clock }
    }

    /// Where new files go.
    pub fn directory(&self) -> Option<&Path> {
        self.directories.first().map(PathBuf::as_path)
    }

    /// Gives the directory in which the events now are.
    pub fn keep(&self, events: &[Event]) -> Result<&Path> {
        let directory = self.directory().context("there is no spool: set LASTHOP_SPOOL")?;
        let failed = || format!("cannot write to the spool {}", directory.display());
        DirBuilder::new().recursive(true).mode(0o700).create(directory).with_context(failed)?;
        let bodies = bodies(events);
        let held = self.files().into_iter().filter_map(|file| Some(file.metadata().ok()?.len()));
        let sizes = held.chain(bodies.iter().map(|body| body.len() as u64));
        if sizes.map(|size| size.max(BLOCK_BYTES)).sum::<u64>() > LIMIT_BYTES {
            // One report of the loss is enough, so each replaces the last. Lasthop then stops
            // trusting the silence of any job from before it.
            let note = self::bodies(&[loss("the spool was full")]).concat();
            self.write(directory, "lost", &note).with_context(failed)?;
            bail!("the spool {} is full", directory.display());
        }
        for body in bodies {
            let (now, unique) = (self.clock.now().0 / 1000, uuid::Uuid::new_v4().simple());
            self.write(directory, &format!("{now:013}-{unique}"), &body).with_context(failed)?;
        }
        Ok(directory)
    }

    /// The files that are waiting, oldest first. One that names no service is from an earlier
    /// release, and goes to whoever sends next.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = self.files_where(|service| service.is_none_or(|it| it == self.service));
        files.sort_by(|one, other| one.file_name().cmp(&other.file_name()));
        files
    }

    /// A file of another service that has waited too long, as after a change of URL.
    pub fn stranded(&self) -> Option<PathBuf> {
        let written_at = |file: &Path| {
            let since_epoch = file.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH);
            Some(Timestamp(0) + since_epoch.ok()?)
        };
        let cutoff = self.clock.now() - STRANDED_AFTER;
        let others = self.files_where(|service| service.is_some_and(|it| it != self.service));
        others.into_iter().find(|file| written_at(file).is_some_and(|at| at < cutoff))
    }

    /// Moves about one request's worth from the end of `files` into `batch`. The newest go first,
    /// since a finish that arrived before its delivery would advise sending the result again.
    pub fn take_newest(&self, files: &mut Vec<PathBuf>, batch: &mut Batch) -> Taken {
        let (mut taken, mut size) = (Taken { files: Vec::new(), damaged: Vec::new() }, 0);
        let arrival = Arrival::at(self.clock.now());
        while let Some(file) = files.pop_if(|_| size < REQUEST_BYTES) {
            let body = match fs::read(&file) {
                Ok(body) => body,
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) => {
                    warn(&format!("cannot read {}, so it was not sent: {error}", file.display()));
                    continue;
                }
            };
            size += body.len();
            let mut is_whole = true;
            for line in body.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
                match json::read(line, arrival) {
                    Ok(reading) => batch.accept(reading, arrival.received_at, None),
                    Err(_) => is_whole = false,
                }
            }
            if is_whole { &mut taken.files } else { &mut taken.damaged }.push(file);
        }
        if !taken.damaged.is_empty() {
            let event = loss("a file in the spool was damaged");
            batch.accept(Reading { event, unknown_fields: Vec::new() }, arrival.received_at, None);
        }
        taken
    }

    fn files_where(&self, is_wanted: impl Fn(Option<&str>) -> bool) -> Vec<PathBuf> {
        let entries = self.directories.iter().flat_map(fs::read_dir).flatten().flatten();
        let is_wanted = |name: &str| service_of(name).is_some_and(&is_wanted);
        let wanted = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_wanted));
        wanted.map(|entry| entry.path()).collect()
    }

    fn write(&self, directory: &Path, stem: &str, body: &[u8]) -> io::Result<()> {
        let mut file = tempfile::Builder::new().suffix(".tmp").tempfile_in(directory)?;
        file.write_all(body)?;
        file.as_file().sync_all()?;
        file.persist(directory.join(format!("{stem}@{}.jsonl", self.service)))?;
        Ok(())
    }
}

/// The service that a file's name gives, if any. The outer `None` is for a user's own file.
fn service_of(name: &str) -> Option<Option<&str>> {
    let name = name.strip_suffix(".jsonl")?;
    let (stem, service) = name.split_once('@').map_or((name, None), |it| (it.0, Some(it.1)));
    let stamp = stem.split_once('-').map(|(stamp, _)| stamp).unwrap_or_default();
    let is_stamped = stamp.len() == 13 && stamp.bytes().all(|byte| byte.is_ascii_digit());
    (stem == "lost" || is_stamped).then_some(service)
}

impl Taken {
    /// Deals with the files by what the service said of their events. One that cannot be removed or
    /// renamed is only sent again.
    ///
    /// The service does not keep an event that the token may not send. If the token cannot emit, it
    /// is the wrong one, and the files wait for another. If it only cannot send an operator's event,
    /// the files are set aside, or they would hold up all the others for good.
    pub fn settle(self, refusals: &[Refusal]) -> Result<()> {
        if let Some(refusal) = refusals.iter().find(|it| needs_emit(it)) {
            bail!("{}", refusal.error);
        }
        let forbidden = refusals.iter().find(|it| it.needs.is_some());
        for file in self.files {
            let Some(Refusal { error, .. }) = forbidden else {
                let _ = fs::remove_file(file);
                continue;
            };
            let kept = file.with_extension("refused");
            if fs::rename(&file, &kept).is_ok() {
                warn(&format!("{error}. Emit {} with such a token", kept.display()));
            }
        }
        for file in self.damaged {
            let kept = file.with_extension("damaged");
            if fs::rename(&file, &kept).is_ok() {
                warn(&format!(
                    "some lines of {} are not events: fix it, and send it with `lasthop emit`",
                    kept.display()
                ));
            }
        }
        Ok(())
    }
}

/// Whether the event was refused because the token can send no producer's event at all.
pub fn needs_emit(refusal: &Refusal) -> bool {
    refusal.needs.as_deref() == Some(Scope::Emit.name())
}

fn bodies(events: &[Event]) -> Vec<Vec<u8>> {
    let mut bodies: Vec<Vec<u8>> = Vec::new();
    for event in events {
        let mut line = serde_json::to_vec(event).expect("an event is always JSON");
        line.push(b'\n');
        match bodies.last_mut() {
            Some(body) if body.len() < FILE_BYTES => body.append(&mut line),
            _ => bodies.push(line),
        }
    }
    bodies
}

/// A job that nobody delivers, so that dropped events show as an orphan and not as an all clear.
pub fn loss(cause: &str) -> Event {
    let id = format!("{EVENTS_LOST}-{}", uuid::Uuid::new_v4().simple());
    let host = nix::unistd::gethostname().unwrap_or_default();
    Draft::new(EventType::JobFinished, &id)
        .with(Field::JobName, EVENTS_LOST)
        .with(Field::OriginSurface, "lasthop")
        .with(Field::Outcome, "failed")
        .with(Field::Worker, host.to_string_lossy().into_owned())
        .with(Field::Summary, format!("Events were dropped because {cause}."))
        .build()
        .expect("every field is valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_another_service_is_stranded_after_a_day() {
        let (dir, clock) = (tempfile::tempdir().unwrap(), Clock::manual(Timestamp::now()));
        let spool = |url| Spool::new(Some(dir.path()), &ServiceNames::of_url(url), clock.clone());
        let (old, new) = (spool("http://old:19470"), spool("http://new:19470"));
        old.keep(&[Draft::new(EventType::Seen, "j").build().unwrap()]).unwrap();

        clock.advance(Duration::from_secs(23 * 3600));
        assert_eq!(new.stranded(), None);
        clock.advance(Duration::from_secs(2 * 3600));
        assert_eq!(new.stranded().as_slice(), old.files());
        assert_eq!(old.stranded(), None);
    }
}
