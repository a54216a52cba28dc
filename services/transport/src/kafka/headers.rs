//! The record headers that Lasthop writes, and the values that go with them.
//!
//! Most records are a bare event. A header marks one that carries something else: input that a
//! gateway rejected, which it has no store to keep in; an erasure; the
//! record of an operator's act; or an event that counts only on a condition. Topics outlive releases,
//! so none of these forms may change.

use std::collections::BTreeMap;
use std::sync::Arc;

use lasthop_events::{
    Arrival, Cause, CloudContext, ErasedJob, Operation, Position, Principal, Record, Rejected,
    Text, Timestamp,
};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

/// Marks a record whose value is refused input.
pub const REJECTED: &str = "lasthop_rejected";
/// A JSON object whose keys name the fields that were ignored in the record's event.
pub const UNKNOWN_FIELDS: &str = "lasthop_unknown_fields";
/// The name of the token with which the record's event was posted.
pub const SENT_BY: &str = "lasthop_sent_by";
/// Marks a record whose value is an [`Operation`] as JSON.
pub const OPERATION: &str = "lasthop_operation";
/// Marks a record that is no receipt, and means nothing now. Topics of receipts may still hold some.
pub const MATCHES: &str = "lasthop_matches";
/// Mark records whose values are the hashes of erased jobs, and the fingerprints of erased receipts.
pub const ERASED_JOBS: &str = "lasthop_erased_jobs";
pub const ERASED_RECEIPTS: &str = "lasthop_erased_receipts";
/// Marks a conditional record, with its writer's [`ReadPosition`] as JSON. A claim's attempt is one,
/// and so is each event of a reconciliation.
pub const CONDITIONAL: &str = "lasthop_claim";

/// How far the writer of a conditional record had read its partition.
///
/// If another conditional record lies between there and this one, the writer decided without knowing
/// of it, and every consumer drops the record. So the log itself settles a race between replicas, or
/// with a process that was killed.
#[derive(Serialize, Deserialize)]
pub struct ReadPosition {
    /// The topic's identity.
    pub log: String,
    pub partition: i32,
    pub next_offset: i64,
}

pub fn read_position(header: &[u8]) -> Option<ReadPosition> {
    serde_json::from_slice(header).ok()
}

pub fn write_position(position: &ReadPosition) -> Vec<u8> {
    serde_json::to_vec(position).expect("strings and numbers are always JSON")
}

/// `None` if no token can have that name.
pub fn read_sent_by(header: &[u8]) -> Option<&str> {
    let name = str::from_utf8(header).ok()?.trim();
    (1..=Principal::MAX_NAME_BYTES).contains(&name.len()).then_some(name)
}

pub fn write_operation(operation: &Operation) -> Vec<u8> {
    serde_json::to_vec(operation).expect("strings and numbers are always JSON")
}

pub fn read_operation(value: &[u8]) -> Option<Operation> {
    serde_json::from_slice(value).ok()
}

pub fn write_fingerprints(fingerprints: &[u64]) -> Vec<u8> {
    fingerprints.iter().flat_map(|it| it.to_le_bytes()).collect()
}

pub fn read_fingerprints(value: &[u8]) -> impl Iterator<Item = u64> {
    value.as_chunks().0.iter().map(|bytes| u64::from_le_bytes(*bytes))
}

/// The header and the value of a record that erases these jobs.
pub fn write_erased_jobs(jobs: &[ErasedJob]) -> (Vec<u8>, Vec<u8>) {
    let links: Vec<_> =
        jobs.iter().map(|job| (job.sound_at, job.parent.map(u128::from_be_bytes))).collect();
    let header = serde_json::to_vec(&links).expect("numbers are always JSON");
    (header, jobs.iter().flat_map(|job| job.key).collect())
}

/// Topics still hold erasures whose header says nothing of the jobs' handoffs.
pub fn read_erased_jobs(header: &[u8], value: &[u8]) -> impl Iterator<Item = ErasedJob> {
    let links: Vec<(Option<i64>, Option<u128>)> =
        serde_json::from_slice(header).unwrap_or_default();
    let links = links.into_iter().chain(std::iter::repeat((None, None)));
    value.as_chunks().0.iter().zip(links).map(|(key, (sound_at, parent))| ErasedJob {
        key: *key,
        sound_at,
        parent: parent.map(u128::to_be_bytes),
    })
}

#[derive(Serialize, Deserialize)]
struct RejectedHeader {
    cause: String,
    message: String,
    source: String,
    cloud: Option<CloudContext>,
    /// Microseconds since the epoch. A replay gives it to an event with no time of its own.
    default_time: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<Principal>,
}

pub fn write_rejected(rejected: &Rejected) -> Vec<u8> {
    let about = RejectedHeader {
        cause: rejected.rejection.cause.name().to_owned(),
        message: rejected.rejection.message.clone(),
        source: rejected.source.clone(),
        cloud: rejected.cloud.clone(),
        default_time: rejected.arrival.default_time.0,
        token: rejected.principal.as_deref().cloned(),
    };
    serde_json::to_vec(&about).expect("strings and numbers are always JSON")
}

/// The reject that a record carries, or `None` if the header is not one of ours.
pub fn read_rejected(
    header: &[u8],
    payload: &[u8],
    received_at: Timestamp,
    position: Position,
) -> Option<Rejected> {
    let about: RejectedHeader = serde_json::from_slice(header).ok()?;
    // A newer gateway may know more causes.
    let cause = Cause::ALL.into_iter().find(|cause| cause.name() == about.cause);
    let rejection = cause.unwrap_or(Cause::Malformed).because(about.message);
    let default_time = Timestamp(about.default_time.max(0)).min(received_at);
    let record = Record::new(payload, Arrival { received_at, default_time });
    let record = Record { cloud: about.cloud.as_ref(), ..record };
    let principal = about.token.map(Arc::new);
    Some(Rejected {
        position: Some(position),
        principal,
        ..Rejected::new(rejection, record, about.source)
    })
}

pub fn write_unknown_fields(names: &[&str]) -> Vec<u8> {
    let counts: BTreeMap<&str, u32> = names.iter().map(|name| (*name, 1)).collect();
    serde_json::to_vec(&counts).expect("strings and numbers are always JSON")
}

pub fn read_unknown_fields(header: &[u8]) -> impl Iterator<Item = Text> {
    let names: BTreeMap<Text, IgnoredAny> = serde_json::from_slice(header).unwrap_or_default();
    names.into_keys().filter(|name| name.chars().count() <= 64)
}
