//! When a job's next run is due to have started.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use chrono::DateTime;
use chrono_tz::{TZ_VARIANTS, Tz};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use lasthop_events::Timestamp;

/// A run that starts this much before its time, by its own clock, is still that run.
const EARLY: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    pub rhythm: Rhythm,
    pub start_within: Duration,
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Rhythm {
    Cron { line: String, cron: Box<Cron>, zone: Tz },
    Every(Duration),
}

impl Rhythm {
    /// Reads a line as cron itself does.
    pub fn cron(line: &str, zone: &str) -> Result<Self, String> {
        let named = |it: &&Tz| it.name().eq_ignore_ascii_case(zone.trim());
        let unknown = || format!("timezone: {zone:?} is not a name such as Europe/Berlin");
        let zone = *TZ_VARIANTS.iter().find(named).ok_or_else(unknown)?;
        let fields: Vec<_> = line.split_whitespace().collect();
        let is_starred = |at: usize| fields.get(at).is_some_and(|day| day.starts_with('*'));
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .dom_and_dow(is_starred(2) || is_starred(4))
            .build();
        let line = fields.join(" ");
        let cron = parser.parse(&line).map_err(|error| {
            format!("schedule: {line:?} is not five cron fields such as \"0 2 * * *\": {error}")
        })?;
        let rhythm = Self::Cron { line: line.clone(), cron: cron.into(), zone };
        let never = || format!("schedule: no day is like {line:?}");
        rhythm.next_after(Timestamp(0)).map(|_| rhythm).ok_or_else(never)
    }

    pub fn timezone(&self) -> Option<&'static str> {
        if let Self::Cron { zone, .. } = self { Some(zone.name()) } else { None }
    }

    fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Every(interval) => Some(time + *interval),
            Self::Cron { cron, zone, .. } => {
                let from = DateTime::from_timestamp(time.0.div_euclid(1_000_000), 0)?;
                let next = cron.find_next_occurrence(&from.with_timezone(zone), false).ok()?;
                Some(Timestamp(next.timestamp_micros()))
            }
        }
    }
}

impl fmt::Display for Rhythm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cron { line, .. } => f.write_str(line),
            Self::Every(interval) => write!(f, "every {}", humantime::format_duration(*interval)),
        }
    }
}

impl Schedule {
    /// When the run after the latest is overdue to start. With none yet, `set_at` stands for it.
    pub fn due_at(&self, last_run_at: Option<Timestamp>, set_at: Timestamp) -> Option<Timestamp> {
        let early = if self.rhythm.timezone().is_some() { EARLY } else { Duration::ZERO };
        let next = self.rhythm.next_after(last_run_at.map_or(set_at, |at| at + early))?;
        Some(next + self.start_within)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times of the runs that follow one, each of which starts a moment late.
    fn runs(line: &str, zone: &str, last_run_at: &str, count: usize) -> Vec<String> {
        let rhythm = Rhythm::cron(line, zone).unwrap();
        let schedule = Schedule { rhythm, start_within: Duration::ZERO, labels: BTreeMap::new() };
        let mut last = last_run_at.parse().unwrap();
        let next = |_| {
            let due_at = schedule.due_at(Some(last), Timestamp(0)).unwrap();
            last = due_at + Duration::from_millis(1500);
            due_at.to_string()[5..16].to_owned()
        };
        (0..count).map(next).collect()
    }

    #[test]
    fn a_time_that_spring_skips_is_run_once_the_clocks_have_changed() {
        let daily = runs("30 2 * * *", "Europe/Berlin", "2026-03-27T01:30:00Z", 3);
        assert_eq!(daily, ["03-28T01:30", "03-29T01:00", "03-30T00:30"]);
        let twice = runs("30 2,14 * * *", "America/New_York", "2026-03-07T19:30:00Z", 3);
        assert_eq!(twice, ["03-08T07:00", "03-08T18:30", "03-09T06:30"]);
        let hourly = runs("30 * * * *", "Europe/Berlin", "2026-03-28T23:30:00Z", 3);
        assert_eq!(hourly, ["03-29T00:30", "03-29T01:30", "03-29T02:30"]);
    }

    #[test]
    fn a_time_that_autumn_repeats_is_run_once_but_an_hourly_job_goes_on() {
        let daily = runs("30 2 * * *", "Europe/Berlin", "2026-10-24T00:30:00Z", 2);
        assert_eq!(daily, ["10-25T00:30", "10-26T01:30"]);
        let in_the_second_pass = runs("30 2 * * *", "Europe/Berlin", "2026-10-25T01:10:00Z", 1);
        assert_eq!(in_the_second_pass, ["10-26T01:30"]);
        let hourly = runs("30 * * * *", "Europe/Berlin", "2026-10-24T23:30:00Z", 3);
        assert_eq!(hourly, ["10-25T00:30", "10-25T01:30", "10-25T02:30"]);
        let by_half_an_hour = runs("0 9 * * *", "australia/lord_howe", "2026-04-02T22:00:00Z", 2);
        assert_eq!(by_half_an_hour, ["04-03T22:00", "04-04T22:30"]);
    }

    #[test]
    fn a_run_counts_for_its_time_if_it_is_only_just_early() {
        assert_eq!(runs("0 2 * * *", "UTC", "2026-09-01T01:59:55Z", 1), ["09-02T02:00"]);
        assert_eq!(runs("0 2 * * *", "UTC", "2026-09-01T01:59:00Z", 1), ["09-01T02:00"]);
    }

    #[test]
    fn days_are_read_as_cron_reads_them() {
        let after = |line| runs(line, "UTC", "2026-09-01T12:00:00Z", 2);
        assert_eq!(after(" 0  9 3 * mon"), ["09-03T09:00", "09-07T09:00"]);
        assert_eq!(after("0 9 */2 * 1"), ["09-07T09:00", "09-21T09:00"]);
        assert_eq!(after("0 9 * * 7"), after("0 9 * * 0"));
        assert_eq!(after("@daily"), ["09-02T00:00", "09-03T00:00"]);
    }

    #[test]
    fn what_is_no_schedule_is_refused() {
        for line in ["", "0 0 2 * * *", "0 2 * *", "61 * * * *", "0 0 30 2 *", "@reboot"] {
            assert!(
                Rhythm::cron(line, "UTC").is_err_and(|it| it.starts_with("schedule")),
                "{line}"
            );
        }
        assert!(Rhythm::cron("0 2 * * *", "Berlin").is_err_and(|it| it.starts_with("timezone")));
    }
}
