//! Parses the command line, and remembers which options were typed on it.
//!
//! Most options can also come from a variable. One that was typed outranks any variable, and some are
//! a mistake only when typed, but the structs that clap fills in no longer show the difference.

use std::sync::OnceLock;

use clap::parser::ValueSource;
use clap::{ArgMatches, Command, Parser};

static TYPED: OnceLock<Vec<String>> = OnceLock::new();

/// Like `Parser::parse`, it exits after a request for help or a mistake.
pub fn parse<T: Parser>() -> T {
    let mut command = T::command();
    let matches = command.get_matches_mut();
    TYPED.get_or_init(|| typed_options(&command, &matches));
    T::from_arg_matches(&matches).unwrap_or_else(|error| error.format(&mut command).exit())
}

/// Whether the command line itself has this option, such as `--data`.
pub fn is_typed(option: &str) -> bool {
    TYPED.get().expect("the command line is parsed first").iter().any(|typed| typed == option)
}

fn typed_options(command: &Command, matches: &ArgMatches) -> Vec<String> {
    let is_typed = |id: &clap::Id| {
        matches.ids().any(|given| given == id)
            && matches.value_source(id.as_str()) == Some(ValueSource::CommandLine)
    };
    let own = command.get_arguments().filter(|argument| is_typed(argument.get_id()));
    let mut typed: Vec<_> = own.filter_map(|it| Some(format!("--{}", it.get_long()?))).collect();
    if let Some((name, matches)) = matches.subcommand()
        && let Some(subcommand) = command.find_subcommand(name)
    {
        typed.extend(typed_options(subcommand, matches));
    }
    typed
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn typed(line: &str) -> Vec<String> {
        let mut command = crate::Cli::command();
        let matches = command.try_get_matches_from_mut(line.split(' ')).unwrap();
        typed_options(&command, &matches)
    }

    #[test]
    fn defaults_and_values_that_look_like_options_are_not_typed() {
        assert_eq!(typed("lasthop find --data=store x"), ["--data"]);
        assert_eq!(typed("lasthop find --url http://127.0.0.1:1 -- --data"), ["--url"]);
    }
}
