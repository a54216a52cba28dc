//! An option for each field of an event.

use anyhow::{Result, anyhow};
use clap::{Arg, ArgAction, ArgMatches};
use lasthop_events::{Field, Input, Shape};

/// The events' own rules check the values, so that an option takes whatever JSON does.
pub fn option(field: Field) -> Arg {
    let name = field.name();
    let option = Arg::new(name)
        .long(kept(name.replace('_', "-")))
        .env(kept(format!("LASTHOP_{}", name.to_uppercase())))
        .help(help(field));
    match field.shape() {
        Shape::Surface => option.value_name("NAME"),
        // Telegram's groups have negative ids.
        Shape::Id => option.value_name("ID").allow_negative_numbers(true),
        Shape::Text => option.value_name("TEXT").allow_hyphen_values(true),
        Shape::Time => option.value_name("TIME"),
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

/// The value that each of these fields' options was given, if any.
pub fn values(
    matches: &ArgMatches,
    fields: impl IntoIterator<Item = Field>,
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
            _ => given.next().into(),
        };
        Ok((field, value))
    };
    fields.into_iter().map(value).collect()
}

fn help(field: Field) -> &'static str {
    match field {
        Field::JobName => "What sort of work it is, such as daily-report",
        Field::Kind => "A question is started when asked, and finished when answered",
        Field::OriginSurface => "The surface that the request came from",
        Field::OriginThread => "The thread that the request came from",
        Field::ParentId => "The job that delegated this one and waits for it",
        Field::FinalSurface => "Where the result is expected, if not at the parent or the origin",
        Field::FinalThread => "The thread in which the result is expected",
        Field::WorkSurface => "Where the work runs, or where a question is put",
        Field::FallbackSurface => "Another surface on which delivery counts",
        Field::Notify => "Whether the result is owed; with if_news, a no_op is not",
        Field::FailurePolicy => "Whether a send that failed may be repeated",
        Field::DeliverBy => "When delivery is due",
        Field::Gated => "Mark the job as an approval that must not be relayed",
        Field::DryRun => "Label the job a rehearsal, which owes nothing. All else happens as usual",
        Field::Surface => "The surface that the message really went to",
        Field::Thread => "The thread that the message really went to",
        Field::Worker => "Who does the work",
        Field::Deadline => "When the job counts as abandoned, unless it is heard of again",
        Field::Outcome => "How the job ended",
        Field::Summary => "A short question, reason or note; never the result itself",
        Field::ContentHash => "Any hash of the whole result, before formatting",
        Field::ResultRef => "Where the result is kept",
        Field::DependsOn => "A job whose result this one relied on; repeatable",
        Field::AttemptId => "Names one send",
        Field::MessageId => "The surface's own id for the message",
        Field::Part => "Which part of a split result this is, from 1",
        Field::Parts => "How many parts the result was split into",
        Field::RelayedBy => "Who passed the result on, if it was not given directly",
        Field::Actor => "Who did it",
        Field::Labels => "A label for analysts; repeatable",
    }
}
