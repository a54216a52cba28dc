//! Finds what an erasure has to name.

use std::collections::BTreeSet;

use duckdb::Connection;
use lasthop_events::{ErasedJob, Erasure, Field, comparable_thread, is_mail_address};
use lasthop_verdict::Links;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Doing, Error, Result};
use crate::key::{Key, fingerprint};
use crate::log::append::Log;
use crate::projection::view::Published;
use crate::state::stored::StoredJob;

const ERASABLE: &str = include_str!("../../../../queries/internal/erasable.sql");

#[derive(Clone, Serialize, Deserialize)]
pub enum Selection {
    Jobs(Vec<String>),
    Label { key: String, value: String },
    Thread(String),
}

/// What one store has of a selection.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Erasable {
    /// The ids that were named, and that it has never heard of.
    unknown: BTreeSet<String>,
    jobs: Vec<ErasedJob>,
    /// The fingerprints of the selected receipts that have no job.
    unmatched: BTreeSet<u64>,
    /// Those of the jobs' receipts, and the ids of their messages.
    receipts: BTreeSet<u64>,
    message_ids: BTreeSet<String>,
}

impl Erasable {
    /// What several shards have between them. A misspelt id must not pass for an erased one.
    pub fn merge(parts: Vec<Self>) -> Result<Self> {
        let merge = |mut all: Self, part: Self| {
            all.unknown.retain(|id| part.unknown.contains(id));
            all.jobs.extend(part.jobs);
            all.unmatched.extend(part.unmatched);
            all.receipts.extend(part.receipts);
            all.message_ids.extend(part.message_ids);
            all
        };
        let mut all = parts.into_iter().reduce(merge).unwrap_or_default();
        if let Some(id) = all.unknown.first() {
            let problem = format!("there is no job {id:?}, so nothing was erased: ids are exact");
            return Err(Error::Invalid(problem));
        }
        // A shard that has only a reject of a job knows nothing of its handoffs.
        all.jobs.sort_by_key(|job| (job.key, job.sound_at.is_none()));
        all.jobs.dedup_by_key(|job| job.key);
        Ok(all)
    }

    /// The jobs, with their receipts but for those that are `shared` with another job.
    pub fn into_erasure(mut self, shared: &BTreeSet<u64>) -> Erasure {
        self.unmatched.extend(self.receipts.difference(shared));
        Erasure { jobs: self.jobs, receipts: self.unmatched.into_iter().collect() }
    }
}

pub(super) fn find(
    db: &Connection,
    log: &Log,
    published: &Published,
    selection: &Selection,
) -> Result<Erasable> {
    let mut unknown = BTreeSet::new();
    let (jobs, unmatched) = match selection {
        Selection::Jobs(ids) => {
            let mut ids: BTreeSet<_> = ids.iter().map(|id| id.trim().to_owned()).collect();
            let erased = log.erased.lock();
            ids.retain(|id| !erased.has_job(id));
            drop(erased);
            let all = "FROM (SELECT job_id FROM job_facts UNION ALL SELECT job_id FROM rejected_jobs) \
                       WHERE job_id";
            let known = matching(db, all, ids.clone())?;
            unknown = &ids - &known;
            (known, BTreeSet::new())
        }
        Selection::Thread(thread) => {
            let name = if is_mail_address(thread) { "address" } else { "thread" };
            search(db, &[(name, &comparable_thread(thread).into_owned())])?
        }
        Selection::Label { key, value } => search(db, &[("key", key), ("value", value)])?,
    };
    let (receipts, message_ids) = receipts_of(published, jobs.iter())?;
    let jobs = jobs.iter().map(|job_id| erased_job(published, job_id)).collect::<Result<_>>()?;
    Ok(Erasable { unknown, jobs, unmatched, receipts, message_ids })
}

/// The fingerprints of the receipts that this store's other jobs have for the same messages.
pub(super) fn shared(
    db: &Connection,
    published: &Published,
    erasable: &Erasable,
) -> Result<BTreeSet<u64>> {
    let senders = "SELECT DISTINCT job_id FROM events WHERE job_id IS NOT NULL AND message_id";
    let senders = matching(db, senders, erasable.message_ids.clone())?;
    let erased: BTreeSet<_> = erasable.jobs.iter().map(|job| Key(job.key)).collect();
    let others = senders.iter().filter(|job_id| !erased.contains(&Key::of_job(job_id)));
    Ok(receipts_of(published, others)?.0)
}

/// What other jobs need of it goes with the erasure, since a replica may read that before the
/// job's events, and a rebuild never sees them.
fn erased_job(published: &Published, job_id: &str) -> Result<ErasedJob> {
    let key = Key::of_job(job_id);
    let kept =
        stored(published, key)?.map(|it| Links::of(key, &it.facts(), Key::of_job).soundness());
    let (sound_at, parent) = kept.unzip();
    Ok(ErasedJob { key: key.0, sound_at, parent: parent.flatten().map(|parent| parent.0) })
}

/// Their fingerprints, and their messages' ids.
fn receipts_of<'a>(
    published: &Published,
    job_ids: impl Iterator<Item = &'a String>,
) -> Result<(BTreeSet<u64>, BTreeSet<String>)> {
    let mut found = (BTreeSet::new(), BTreeSet::new());
    for job_id in job_ids {
        let Some(job) = stored(published, Key::of_job(job_id))? else { continue };
        for receipt in job.receipts.events() {
            found.0.insert(fingerprint(receipt));
            found.1.extend(receipt.text(Field::MessageId).map(str::to_owned));
        }
    }
    Ok(found)
}

fn stored(published: &Published, key: Key) -> Result<Option<StoredJob>> {
    let job = StoredJob::read(&published.state()?.records(), key);
    job.map_err(|error| published.mend(error))
}

/// The last of `variables` is the text to look for.
fn search(
    db: &Connection,
    variables: &[(&str, &String)],
) -> Result<(BTreeSet<String>, BTreeSet<u64>)> {
    let quoted = variables.last().map(|(_, text)| Value::from(text.as_str()).to_string());
    let search = || {
        for (name, value) in variables.iter().copied().chain(quoted.iter().map(|it| ("quoted", it)))
        {
            db.execute(&format!("SET VARIABLE \"{name}\" = ?"), [value])?;
        }
        let (mut statement, mut found) =
            (db.prepare(ERASABLE)?, (BTreeSet::new(), BTreeSet::new()));
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            found.0.extend(row.get::<_, Option<String>>(0)?);
            found.1.extend(row.get::<_, Option<u64>>(1)?);
        }
        Ok::<_, duckdb::Error>(found)
    };
    search().doing("find what to erase")
}

/// Runs a query that ends in a column, for the rows in which that is one of `texts`.
fn matching(db: &Connection, query: &str, texts: BTreeSet<String>) -> Result<BTreeSet<String>> {
    let texts = Value::from_iter(texts).to_string();
    let query = db.prepare(&format!("{query} IN (SELECT unnest(?::JSON::VARCHAR[]))"));
    let found = query.and_then(|mut it| it.query_map([texts], |row| row.get(0))?.collect());
    found.doing("find what to erase")
}
