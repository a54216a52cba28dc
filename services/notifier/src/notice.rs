//! What a notification says, from how things stand as it is sent.

use lasthop_events::Timestamp;
use lasthop_verdict::{AlertKind, DueTimes, Timetable};
use serde_json::{Map, Value, json};

use crate::ending::{Ending, Endings};
use crate::misses::Misses;
use crate::receiver::digest;
use crate::route::Route;
use crate::source::BlindSpot;
use crate::source::{Error, Job, Verdicts};
use crate::state::Notification;

/// A shortened notice has no more characters in its title, its detail or a column of its job.
const SHORT: usize = 500;
/// A chat message has room for a link of about twice this.
const LABEL_BYTES_IN_LINK: usize = 500;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Status {
    Firing,
    Resolved,
}

impl Status {
    pub(crate) fn name(self) -> &'static str {
        if self == Self::Firing { "firing" } else { "resolved" }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Alert(AlertKind),
    Blind(BlindSpot),
    Test,
}

/// One notification in one status, ready for any format.
#[derive(Clone)]
pub(crate) struct Notice {
    pub(crate) id: String,
    pub(crate) kind: Kind,
    pub(crate) status: Status,
    /// Whether it is of missed runs after which another had already started.
    pub(crate) is_past: bool,
    pub(crate) route: Route,
    pub(crate) began_at: Timestamp,
    /// Null unless it is about one job or schedule, which still exists.
    pub(crate) job: Value,
    pub(crate) count: usize,
    pub(crate) subjects: Vec<String>,
    pub(crate) title: String,
    pub(crate) detail: String,
    pub(crate) url: String,
    pub(crate) endings: Endings,
    /// Whether some of it was left out, because the receiver refused the whole.
    pub(crate) is_shortened: bool,
}

/// A job or a schedule, as it is now.
pub(crate) struct Subject {
    pub(crate) row: Map<String, Value>,
    pub(crate) is_firing: bool,
    pub(crate) events_total: u64,
    verdict: String,
    next_step: String,
}

impl Subject {
    pub(crate) fn find(
        verdicts: &dyn Verdicts,
        kind: AlertKind,
        name: &str,
        now: Timestamp,
    ) -> Result<Option<Self>, Error> {
        if kind == AlertKind::Missed {
            return Ok(verdicts.timetables().get(name).map(|it| Self::of_schedule(name, it, now)));
        }
        let Some(job) = verdicts.job(name)? else { return Ok(None) };
        let Job { row, alerts, events_total, verdict, mut next_step } = job;
        if row["next_action"] == "deliver" || row["next_action"] == "retry" {
            next_step += " Before any send, use `lasthop claim`, so that nobody else sends it too.";
        }
        Ok(Some(Self { row, is_firing: alerts.contains(&kind), events_total, verdict, next_step }))
    }

    fn of_schedule(name: &str, timetable: &Timetable, now: Timestamp) -> Self {
        let schedule = &timetable.schedule;
        let (last_run_at, due_at) = (timetable.last_run_at(now), timetable.due_at(now));
        let missed = timetable.is_overdue(now);
        let latest = timetable.misses(now).flat_map(DueTimes::times).rev().take(MISSED_TIMES);
        let mut missed_times: Vec<_> = latest.collect();
        missed_times.reverse();
        let row = [
            ("job_name", json!(name)),
            ("schedule", json!(schedule.rhythm.to_string())),
            ("last_run_at", json!(last_run_at)),
            ("due_at", json!(due_at)),
            ("missed", json!(missed)),
            ("timezone", json!(schedule.rhythm.timezone())),
            ("labels", json!(schedule.labels)),
            ("missed_runs", json!(timetable.misses(now).map(DueTimes::count).sum::<u64>())),
            ("last_missed_at", json!(missed_times.last())),
            ("missed_times", json!(missed_times)),
        ];
        let due = due_at.map_or(String::new(), |at| {
            let is = if missed { "was" } else { "is" };
            format!("A run ({}) {is} due to start by {}. ", schedule.rhythm, time(at))
        });
        let last = last_run_at.map(|at| format!("The last run was at {}.", time(at)));
        Self {
            row: row.into_iter().map(|(column, value)| (column.to_owned(), value)).collect(),
            is_firing: missed,
            events_total: 0,
            verdict: due + last.as_deref().unwrap_or("No run is known."),
            next_step: MISSED_ADVICE.to_owned(),
        }
    }
}

/// The fraction of a second is left out, since it is noise in a sentence.
fn time(at: Timestamp) -> String {
    Timestamp(at.0 - at.0.rem_euclid(1_000_000)).to_string()
}

/// A notice lists as many missed times as the view `schedules` does.
const MISSED_TIMES: usize = 100;
const MISSED_ADVICE: &str = "Check the scheduler. Before you start a run by hand, make sure that \
                             none ran without reporting.";

/// A run by hand would now be one too many, unless the missed one had work of its own.
const PAST_ADVICE: &str = "A later run has started. Find out why the scheduler skipped, and whether \
                           any work was left undone.";

fn missed_title(name: &str, it: &Notification) -> String {
    let [one, many] = if it.is_past { ["was missed", "were missed"] } else { ["never started"; 2] };
    match it.misses {
        None => format!("A run of {name:?} {one}."),
        Some(Misses { count: 1, last, .. }) => {
            format!("A run of {name:?} {one}. It was due at {}.", time(last))
        }
        Some(Misses { count, first, last }) => {
            let (first, last) = (time(first), time(last));
            format!("{count} runs of {name:?} {many}. They were due from {first} to {last}.")
        }
    }
}

impl Notice {
    /// Gives what a notification has yet to say: that it fires, that it is resolved, or both in turn.
    /// `ending` says how the alert has ended by now, if it is about one job or schedule.
    pub(crate) fn of(
        it: &Notification,
        ending: Option<Ending>,
        verdicts: &dyn Verdicts,
        base_url: &str,
        now: Timestamp,
    ) -> Result<Vec<Self>, Error> {
        let (mut notice, ended) = match it.only_subject() {
            Some(name) => {
                Self::single(it, name, Subject::find(verdicts, it.kind, name, now)?, ending)
            }
            None => Self::summary(it),
        };
        notice.url.insert_str(0, base_url);
        let is_mended = notice.endings.keys().all(|ending| ending.is_mended());
        let word = if is_mended { "Resolved" } else { "Closed" };
        let (title, status) = (format!("{word}: {}", notice.title), Status::Resolved);
        let resolved =
            it.resolved.then(|| Self { title, status, detail: ended.clone(), ..notice.clone() });
        if it.is_past {
            notice.detail = format!("{PAST_ADVICE} {ended}");
        } else if it.resolved {
            notice.detail = format!("That has ended since. {ended}");
        }
        Ok((!it.sent || !it.resolved).then_some(notice).into_iter().chain(resolved).collect())
    }

    fn firing(it: &Notification, title: String, detail: String, url: String) -> Self {
        Self {
            id: it.id.clone(),
            kind: Kind::Alert(it.kind),
            status: Status::Firing,
            is_past: it.is_past,
            route: it.route.clone(),
            began_at: it.began_at,
            job: Value::Null,
            count: it.count,
            subjects: it.subjects.clone(),
            title,
            detail,
            url,
            endings: it.endings(),
            is_shortened: false,
        }
    }

    /// The notice, and what to say once the alert has ended.
    fn single(
        it: &Notification,
        name: &str,
        subject: Option<Subject>,
        ending: Option<Ending>,
    ) -> (Self, String) {
        let named = it.route.job_name.as_ref().map_or(String::new(), |it| format!(" ({it})"));
        let (title, url) = match it.kind {
            AlertKind::Missed => (missed_title(name, it), list_of(it)),
            kind => (format!("Job {name:?}{named} {}.", said_of(kind)[0]), link([("job", name)])),
        };
        let how = |ending: Ending| format!("It {}.", ending.words()[0]);
        let Some(Subject { row, verdict, next_step, .. }) = subject else {
            let gone = how(Ending::Removed);
            return (Self::firing(it, title, gone.clone(), url), gone);
        };
        let ended = match ending {
            Some(ending) if !it.is_past => format!("{} {verdict}", how(ending)),
            _ => verdict.clone(),
        };
        let detail = match ending {
            None => format!("{verdict} {next_step}"),
            Some(_) => format!("That has ended since. {ended}"),
        };
        (Self { job: row.into(), ..Self::firing(it, title, detail, url) }, ended)
    }

    fn summary(it: &Notification) -> (Self, String) {
        let shared: Vec<_> =
            it.route.parts().map(|(part, value)| format!("{} {value}", part.name())).collect();
        let shared =
            if shared.is_empty() { String::new() } else { format!(" ({})", shared.join(", ")) };
        let said = if it.is_past { "schedules missed runs" } else { said_of(it.kind)[1] };
        let title = format!("{} {said}{shared}.", it.count);
        let advice = match it.kind {
            AlertKind::Missed => MISSED_ADVICE,
            _ => {
                "So many may share one cause. The list gives each one's reason and next step: do \
                  not resend or rerun them all."
            }
        };
        let named: Vec<_> = it.subjects.iter().map(|name| format!("{name:?}")).collect();
        let mut detail = format!("{advice} More may follow in another summary.");
        detail.extend((!named.is_empty()).then(|| format!(" Among them: {}.", named.join(", "))));
        let how = |(ending, count): (Ending, usize)| {
            format!("{count} {}", ending.words()[usize::from(count > 1)])
        };
        let how: Vec<_> = it.endings().into_iter().map(how).collect();
        let ended = match it.is_past {
            true => format!("Among them: {}.", named.join(", ")),
            false => format!("Of these, {}.", how.join("; ")),
        };
        (Self::firing(it, title, detail, list_of(it)), ended)
    }

    pub(crate) fn test(route: &Route, base_url: &str, now: Timestamp) -> Self {
        let words = ["This is a test from Lasthop.", "Nothing was lost, and nothing needs doing."];
        Self::of_no_job(Kind::Test, words.map(String::from), route, base_url, now)
    }

    pub(crate) fn of_no_job(
        kind: Kind,
        [title, detail]: [String; 2],
        route: &Route,
        base_url: &str,
        began_at: Timestamp,
    ) -> Self {
        Self {
            id: digest(&began_at),
            kind,
            status: Status::Firing,
            is_past: false,
            route: route.clone(),
            began_at,
            job: Value::Null,
            count: 0,
            subjects: Vec::new(),
            title,
            detail,
            url: format!("{base_url}/"),
            endings: Endings::new(),
            is_shortened: false,
        }
    }

    /// Leaves out what is long. A long column becomes null, since a part could pass for the whole.
    pub(crate) fn shorten(&mut self) {
        for text in [&mut self.title, &mut self.detail] {
            let short = without_middle(text, SHORT, |_| 1);
            self.is_shortened |= short != *text;
            *text = short;
        }
        for (column, value) in self.job.as_object_mut().into_iter().flatten() {
            if !["job_id", "id"].contains(&column.as_str()) && value.to_string().len() > SHORT {
                (*value, self.is_shortened) = (Value::Null, true);
            }
        }
    }

    /// On one line, so that a user's text cannot pass for a line of Lasthop's.
    pub(crate) fn text(&self) -> String {
        format!("{} {}", self.title, self.detail).replace(char::is_control, " ")
    }
}

/// Cuts a text to `room`, of which each character takes its `width`. It loses its middle, and so
/// keeps its subject and its advice.
pub(crate) fn without_middle(text: &str, room: usize, width: impl Fn(char) -> usize) -> String {
    if text.chars().map(&width).sum::<usize>() <= room {
        return text.to_owned();
    }
    let bytes_in_half = |characters: &mut dyn Iterator<Item = char>| {
        let mut used = 0;
        let fits = |it: &char| {
            used += width(*it);
            2 * used < room
        };
        characters.take_while(fits).map(char::len_utf8).sum::<usize>()
    };
    let (head, tail) = (bytes_in_half(&mut text.chars()), bytes_in_half(&mut text.chars().rev()));
    format!("{}…{}", &text[..head], &text[text.len() - tail..])
}

/// What a title says of one job, and of several.
fn said_of(kind: AlertKind) -> [&'static str; 2] {
    match kind {
        AlertKind::Orphan => ["never reached whoever asked", "results never reached whoever asked"],
        AlertKind::Abandoned => ["never finished", "jobs never finished"],
        AlertKind::Missed => ["never started", "scheduled runs never started"],
        AlertKind::Unseen => ["was not seen in time", "results were not seen in time"],
        AlertKind::Finding => ["has a finding", "jobs have findings"],
    }
}

/// The page's list that has the notification's subjects.
fn list_of(it: &Notification) -> String {
    let labels = label_filters(&it.route);
    let labels = labels.iter().map(|label| ("label", label.as_str()));
    let (view, state) = match it.kind {
        AlertKind::Missed => return link([("view", "schedules")].into_iter().chain(labels)),
        AlertKind::Orphan => ("orphans", None),
        AlertKind::Abandoned => ("overdue", Some("abandoned")),
        AlertKind::Unseen => ("overdue", Some("delivered_not_seen")),
        AlertKind::Finding => ("findings", None),
    };
    let (surface, job_name) = (it.route.surface.as_deref(), it.route.job_name.as_deref());
    let all =
        [("view", Some(view)), ("state", state), ("surface", surface), ("job_name", job_name)];
    let newest = (it.kind != AlertKind::Finding).then_some(("order", "newest"));
    link(
        all.into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .chain(labels)
            .chain(newest),
    )
}

/// The route's labels as the page's filters. One that is left out only makes the list longer, so
/// that goes for any that no filter can spell, and for the longest when the link has no room.
fn label_filters(route: &Route) -> Vec<String> {
    let can_be_spelt = |(key, value): &(&String, &String)| {
        !key.is_empty() && !key.contains('=') && !value.trim().is_empty()
    };
    let spelt =
        route.labels.iter().filter(can_be_spelt).map(|(key, value)| format!("{key}={value}"));
    let mut filters: Vec<_> = spelt.collect();
    filters.sort_by_key(String::len);
    let mut bytes = 0;
    filters.retain(|label| {
        bytes += link([("label", label.as_str())]).len();
        bytes <= LABEL_BYTES_IN_LINK
    });
    filters
}

fn link<'a>(parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    format!("/?{}", query.extend_pairs(parameters).finish())
}
