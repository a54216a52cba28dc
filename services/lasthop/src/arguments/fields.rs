//! An option for each field of an event.

use anyhow::{Result, anyhow};
use clap::{Arg, ArgAction, ArgMatches};
use lasthop_events::{Field, Input, Shape, Timestamp};
use lasthop_store::Settings;

/// The events' own rules check the values, so that an option takes whatever JSON does.
pub fn option(field: Field) -> Arg {
    let name = field.name();
    let option = Arg::new(name)
        .long(kept(name.replace('_', "-")))
        .env(kept(format!("LASTHOP_{}", name.to_uppercase())))
        .help(field.about());
    match field.shape() {
        Shape::Surface => option.value_name("NAME"),
        // Telegram's groups have negative ids.
        Shape::Id => option.value_name("ID").allow_negative_numbers(true),
        Shape::Text => option.value_name("TEXT").allow_hyphen_values(true),
        Shape::Time => option.value_name("TIME|DURATION").help(format!(
            "{}. A duration, such as 10m, counts from now",
            field.about().trim_end_matches('.')
        )),
        Shape::Count => option.value_name("N"),
        Shape::Choice(symbols) => option.value_name(kept(symbols.join("|"))),
        Shape::Flag => option
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true"),
        Shape::Ids => option.value_name("ID").action(ArgAction::Append),
        Shape::Labels => {
            option.visible_alias("label").value_name("KEY=VALUE").action(ArgAction::Append)
        }
    }
}

/// clap holds names for the life of the program.
pub fn kept(name: String) -> &'static str {
    name.leak()
}

/// The value that each of these fields' options was given, if any. A duration counts from `now`.
pub fn values(
    matches: &ArgMatches,
    fields: impl IntoIterator<Item = Field>,
    now: Timestamp,
) -> Result<Vec<(Field, Input<'static>)>> {
    let label = |text: String| match text.split_once('=') {
        Some((key, value)) => Ok((key.to_owned().into(), value.to_owned().into())),
        None => Err(anyhow!("--label takes KEY=VALUE, not {text:?}")),
    };
    let value = |field: Field| {
        let mut given = matches.get_many::<String>(field.name()).into_iter().flatten().cloned();
        let value = match field.shape() {
            Shape::Ids => given.collect::<Vec<_>>().into(),
            Shape::Labels => Input::Map(given.map(label).collect::<Result<_>>()?),
            Shape::Time => match given.next() {
                Some(text) if is_duration(&text) => {
                    let duration = Settings::parse_duration(&text);
                    (now + duration.map_err(|error| anyhow!("{}: {error}", field.name()))?).into()
                }
                other => other.into(),
            },
            _ => given.next().into(),
        };
        Ok((field, value))
    };
    fields.into_iter().map(value).collect()
}

/// A time of day has a colon, and an epoch number has no unit.
fn is_duration(text: &str) -> bool {
    !text.contains(':') && text.trim_end().ends_with(char::is_alphabetic)
}
