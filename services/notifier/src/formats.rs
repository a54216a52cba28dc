//! The body of a request to each kind of receiver.

use std::collections::BTreeMap;
use std::time::Duration;

use lasthop_events::Timestamp;
use lasthop_verdict::AlertKind;
use serde_json::{Value, json};

use crate::chat;
use crate::notice::{Kind, Notice, Status};
use crate::route::Route;
use crate::source::BlindSpot;

/// The jobs' rows in one request may be this large, unless it has only one.
const REQUEST_BYTES: usize = 128 << 10;
/// This is long, since an alert that runs out while Lasthop is down is reported as resolved.
const ALERT_LASTS: Duration = Duration::from_secs(7 * 86_400);
/// This is for a test, and for a miss that is over.
/// Alertmanager tells nobody of an alert that never fired.
const BRIEF_ALERT_LASTS: Duration = Duration::from_secs(300);
/// A job's label of one of these names gets a prefix.
const OWN_LABELS: [&str; 7] =
    ["alertname", "severity", "kind", "job_id", "job_name", "surface", "summary_id"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Json,
    Slack,
    Discord,
    Alertmanager,
}

impl Format {
    pub(crate) const ALL: [Self; 4] = [Self::Json, Self::Slack, Self::Discord, Self::Alertmanager];

    pub(crate) fn name(self) -> &'static str {
        ["json", "slack", "discord", "alertmanager"][self as usize]
    }

    /// How many summaries an outage may make at once. Alertmanager routes them by team, and groups
    /// them further itself.
    pub(crate) fn most_groups(self) -> usize {
        if self == Self::Alertmanager { 25 } else { 5 }
    }

    /// How many notifications one request may have.
    pub(crate) fn most_at_once(self) -> usize {
        if matches!(self, Self::Slack | Self::Discord) { 10 } else { 50 }
    }

    /// The least time between two requests. Slack allows a webhook one a second, and Discord about
    /// 30 a minute.
    pub(crate) fn least_pause(self) -> Duration {
        match self {
            Self::Slack => Duration::from_secs(1),
            Self::Discord => Duration::from_secs(2),
            Self::Json | Self::Alertmanager => Duration::from_millis(250),
        }
    }

    /// Whether these are small enough to share a request.
    pub(crate) fn fits(self, notices: &[Notice]) -> bool {
        match self {
            Self::Json => {
                notices.iter().map(|it| it.job.to_string().len()).sum::<usize>() <= REQUEST_BYTES
            }
            Self::Discord => chat::fits_discord(latest(notices)),
            Self::Slack | Self::Alertmanager => true,
        }
    }

    pub(crate) fn body(self, notices: &[Notice], now: Timestamp) -> Value {
        match self {
            Self::Json => json!({ "notifications": notices.iter().map(plain).collect::<Vec<_>>() }),
            Self::Slack => chat::slack(latest(notices)),
            Self::Discord => chat::discord(latest(notices)),
            Self::Alertmanager => latest(notices).map(|notice| alert(notice, now)).collect(),
        }
    }
}

/// One notice of each notification, since only a program has a use for a firing that comes with its
/// own end. Of a miss that was over from the start, the firing is the news.
fn latest(notices: &[Notice]) -> impl Iterator<Item = &Notice> {
    let each = notices.chunk_by(|a, b| a.id == b.id);
    each.filter_map(|it| if it[0].is_past { it.first() } else { it.last() })
}

fn kind_name(notice: &Notice) -> &'static str {
    match notice.kind {
        Kind::Alert(kind) => kind.name(),
        Kind::Blind(spot) => spot.name(),
        Kind::Test => "test",
    }
}

fn plain(notice: &Notice) -> Value {
    let mut plain = json!({
        "id": notice.id,
        "kind": kind_name(notice),
        "status": notice.status.name(),
        "job": notice.job,
        "text": notice.text(),
        "url": notice.url,
    });
    if notice.status == Status::Resolved {
        plain["ended"] = json!(notice.endings);
    }
    if notice.is_shortened {
        plain["shortened"] = true.into();
    }
    if notice.count > 1 {
        let Route { surface, job_name, labels } = &notice.route;
        plain["summary"] = json!({
            "count": notice.count,
            "surface": surface,
            "job_name": job_name,
            "labels": labels,
            "examples": notice.subjects,
        });
    }
    plain
}

fn alert(notice: &Notice, now: Timestamp) -> Value {
    let (name, severity) = match notice.kind {
        Kind::Alert(AlertKind::Orphan) => ("LasthopJobOrphaned", "critical"),
        Kind::Alert(AlertKind::Abandoned) => ("LasthopJobAbandoned", "warning"),
        // With the labels of the next, its end would resolve an alert that still holds.
        Kind::Alert(AlertKind::Missed) if notice.is_past => ("LasthopJobMissedRun", "warning"),
        Kind::Alert(AlertKind::Missed) => ("LasthopJobNeverStarted", "critical"),
        Kind::Alert(AlertKind::Unseen) => ("LasthopJobUnseen", "warning"),
        Kind::Alert(AlertKind::Finding) => ("LasthopJobFinding", "warning"),
        Kind::Blind(BlindSpot::Gap) => ("LasthopShardGap", "critical"),
        Kind::Blind(BlindSpot::Witness) => ("LasthopWitnessNotReading", "critical"),
        Kind::Test => ("LasthopTest", "warning"),
    };
    let is_one_job = notice.count == 1 && notice.kind != Kind::Alert(AlertKind::Missed);
    let Route { surface, job_name, labels } = &notice.route;
    let own = [
        Some(name),
        Some(severity),
        Some(kind_name(notice)),
        notice.subjects.first().filter(|_| is_one_job).map(String::as_str),
        job_name.as_deref(),
        surface.as_deref(),
        (notice.count > 1).then_some(&notice.id),
    ];
    let own = OWN_LABELS.into_iter().zip(own).filter_map(|(key, it)| Some((key.to_owned(), it?)));
    let mut theirs: Vec<_> = labels.iter().collect();
    // The later of two holds, which is to be the one that has the name as it is.
    theirs.sort_by_key(|(key, _)| label_name(key) == **key);
    let theirs = theirs.into_iter().map(|(key, value)| (label_name(key), value.as_str()));
    let ends_in = match (notice.status, notice.kind) {
        (Status::Resolved, _) => Duration::ZERO,
        (Status::Firing, Kind::Alert(_) | Kind::Blind(_)) if !notice.is_past => ALERT_LASTS,
        (Status::Firing, _) => BRIEF_ALERT_LASTS,
    };
    let ends_at = notice.began_at.max(now + ends_in);
    json!({
        "labels": theirs.chain(own).collect::<BTreeMap<_, _>>(),
        "annotations": { "summary": notice.title, "description": notice.text(), "url": notice.url },
        "startsAt": notice.began_at,
        "endsAt": ends_at,
        "generatorURL": notice.url,
    })
}

/// One name that Alertmanager refuses would lose the whole alert.
fn label_name(key: &str) -> String {
    let name = key.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    let is_free = name.starts_with(char::is_alphabetic) && !OWN_LABELS.contains(&name.as_str());
    if is_free { name } else { format!("label_{name}") }
}
