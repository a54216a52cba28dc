//! The settings, their TOML form, and the table through which the views see them.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::time::Duration;

use duckdb::{Connection, params};
use lasthop_verdict::Deadlines;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use crate::Ledger;
use crate::error::{Doing, Error, Result};

/// Keeps the views' date arithmetic far from overflow.
const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub deadlines: Deadlines,
    pub surfaces: BTreeMap<String, Deadlines>,
    pub window: Duration,
    /// `None` keeps everything.
    pub retention: Option<Duration>,
    /// Fields that producers send on purpose, although Lasthop ignores them.
    pub expected_fields: BTreeSet<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            deadlines: Deadlines {
                finish_within: Duration::from_secs(3600),
                deliver_within: Duration::from_secs(300),
                see_within: None,
            },
            surfaces: BTreeMap::new(),
            window: Duration::from_secs(7 * 86_400),
            retention: None,
            expected_fields: BTreeSet::new(),
        }
    }
}

impl Settings {
    pub fn deadlines_of(&self, surface: &str) -> &Deadlines {
        self.surfaces.get(surface).unwrap_or(&self.deadlines)
    }

    /// Reads a length of time such as `90s`, `5 min` or `1h 30m`.
    pub fn parse_duration(text: &str) -> Result<Duration, String> {
        let text = text.trim();
        // humantime reads `M` as months, which nobody who types `5M` for a deadline means.
        if text.split_whitespace().any(|word| word.trim_start_matches(char::is_numeric) == "M") {
            return Err(format!("{text:?} is ambiguous: write min or months"));
        }
        match humantime::parse_duration(&text.to_lowercase()) {
            Ok(duration) if duration <= LONGEST => Ok(duration),
            Ok(_) => Err(format!("{text:?} is over 100 years")),
            Err(error) => Err(format!("{text:?} is not a duration such as 5m, 2h or 7d: {error}")),
        }
    }

    pub(crate) fn save(&self, db: &Connection) -> Result<()> {
        let micros = |duration: Duration| duration.min(LONGEST).as_micros() as i64;
        let surfaces = self.surfaces.iter().map(|(name, own)| (Some(name), own));
        let save = || {
            db.execute_batch("DELETE FROM settings")?;
            for (surface, own) in surfaces.chain([(None, &self.deadlines)]) {
                let (finish, deliver) = (micros(own.finish_within), micros(own.deliver_within));
                let row = params![
                    surface,
                    finish,
                    deliver,
                    own.see_within.map(micros),
                    micros(self.window)
                ];
                db.execute("INSERT INTO settings VALUES (?, ?, ?, ?, ?)", row)?;
            }
            Ok::<_, duckdb::Error>(())
        };
        save().doing("store the settings")
    }

    /// The settings that the store was last opened with, less `retention`; `None` if it is new.
    pub(crate) fn load(db: &Connection, ledger: &Ledger) -> Result<Option<Self>> {
        let load = || {
            let mut settings: Option<Self> = None;
            let mut statement = db.prepare("FROM settings")?;
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                let settings = settings.get_or_insert_default();
                let own = Deadlines {
                    finish_within: Duration::from_micros(row.get(1)?),
                    deliver_within: Duration::from_micros(row.get(2)?),
                    see_within: row.get::<_, Option<u64>>(3)?.map(Duration::from_micros),
                };
                settings.window = Duration::from_micros(row.get(4)?);
                settings.expected_fields.clone_from(&ledger.warnings.expected_fields);
                match row.get(0)? {
                    Some(surface) => drop(settings.surfaces.insert(surface, own)),
                    None => settings.deadlines = own,
                }
            }
            Ok::<_, duckdb::Error>(settings)
        };
        load().doing("read the stored settings")
    }
}

impl FromStr for Settings {
    type Err = Error;

    fn from_str(toml: &str) -> Result<Self> {
        let file: File = toml::from_str(toml).map_err(|error| Error::Invalid(error.to_string()))?;
        let defaults = Self::default();
        let File { finish_within, deliver_within, see_within, .. } = file;
        let deadlines =
            Section { finish_within, deliver_within, see_within }.over(defaults.deadlines);
        let mut surfaces = BTreeMap::new();
        for (name, section) in file.surfaces {
            let name = name.trim().to_lowercase();
            if surfaces.insert(name.clone(), section.over(deadlines)).is_some() {
                return Err(Error::Invalid(format!("the surface {name:?} is set twice")));
            }
        }
        let window = file.window.map_or(defaults.window, |window| window.0);
        let retention = file.retention.and_then(|retention| retention.0);
        if retention.is_some_and(|retention| retention < window) {
            let problem = "retention is shorter than window, which would falsify the counts: \
                           raise retention or lower window";
            return Err(Error::Invalid(problem.to_owned()));
        }
        Ok(Self { deadlines, surfaces, window, retention, expected_fields: file.expected_fields })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    finish_within: Option<Span>,
    deliver_within: Option<Span>,
    see_within: Option<SpanOrNever>,
    window: Option<Span>,
    retention: Option<SpanOrNever>,
    #[serde(default)]
    expected_fields: BTreeSet<String>,
    #[serde(default, alias = "surface")]
    surfaces: BTreeMap<String, Section>,
    /// These are the listening commands' to read.
    #[serde(rename = "public_url")]
    _public_url: Option<IgnoredAny>,
    #[serde(rename = "hooks")]
    _hooks: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    finish_within: Option<Span>,
    deliver_within: Option<Span>,
    see_within: Option<SpanOrNever>,
}

impl Section {
    fn over(self, base: Deadlines) -> Deadlines {
        Deadlines {
            finish_within: self.finish_within.map_or(base.finish_within, |span| span.0),
            deliver_within: self.deliver_within.map_or(base.deliver_within, |span| span.0),
            see_within: self.see_within.map_or(base.see_within, |span| span.0),
        }
    }
}

#[derive(Clone, Copy)]
struct Span(Duration);

#[derive(Clone, Copy)]
struct SpanOrNever(Option<Duration>);

impl<'de> Deserialize<'de> for SpanOrNever {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => text,
            other => other.to_string(),
        };
        if text.trim().eq_ignore_ascii_case("never") {
            return Ok(Self(None));
        }
        Settings::parse_duration(&text)
            .map(|span| Self(Some(span)))
            .map_err(serde::de::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let span = SpanOrNever::deserialize(deserializer)?.0.map(Self);
        span.ok_or_else(|| serde::de::Error::custom("only see_within and retention can be never"))
    }
}
