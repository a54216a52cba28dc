//! What a destination is called in a spool, however its address is spelt.
//!
//! The clients follow the same rule, which docs/reference/spool.md gives. It is a rule on the text, so no
//! URL parser is used: each language's would tidy an address in its own way.

use std::collections::BTreeSet;

const LOOPBACK: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

/// The usual name, and then the other spellings. Each is ASCII, and fit for a file's name.
pub struct ServiceNames(Vec<String>);

impl ServiceNames {
    pub fn of_url(url: &str) -> Self {
        let (scheme, place) = url.split_once("://").unwrap_or(("", url));
        let place = place.rsplit_once('@').map_or(place, |it| it.1).trim_end_matches('/');
        let (address, path) = place.split_at(place.find('/').unwrap_or(place.len()));
        let default_port = if scheme.eq_ignore_ascii_case("https") { ":443" } else { ":80" };
        let address = address.to_lowercase();
        let (host, port) = split(address.strip_suffix(default_port).unwrap_or(&address));
        let ports = if port.is_empty() { vec!["", default_port] } else { vec![port] };
        let spell = |host| ports.iter().map(move |port| format!("{host}{port}{path}"));
        Self::new(aliases(host).into_iter().flat_map(spell).chain([place.to_owned()]))
    }

    pub fn of_kafka(brokers: &str, topic: &str) -> Self {
        let lower = brokers.to_lowercase();
        let given: Vec<(&str, &str)> = lower.split(',').map(|it| split(it.trim())).collect();
        let spell = |alias: usize| {
            given.iter().map(move |(host, port)| {
                format!("{}{port}", aliases(host).get(alias).unwrap_or(host))
            })
        };
        let usual = Vec::from_iter(spell(0).collect::<BTreeSet<_>>()).join(",");
        let others = (0..LOOPBACK.len()).map(|alias| spell(alias).collect::<Vec<_>>().join(","));
        let lists = [usual].into_iter().chain(others).chain([brokers.to_owned()]);
        Self::new(lists.map(|list| format!("{list}/{topic}")))
    }

    fn new(places: impl Iterator<Item = String>) -> Self {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || ".-".contains(letter);
        let mut seen = BTreeSet::new();
        let names = places.map(|place| place.replace(|letter| !is_plain(letter), "_"));
        Self(names.filter(|name| seen.insert(name.clone())).collect())
    }

    pub fn usual(&self) -> &str {
        &self.0[0]
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

/// The host, and the port with its colon.
fn split(address: &str) -> (&str, &str) {
    let is_port = |at: &usize| address[at + 1..].parse::<u16>().is_ok();
    address.split_at(address.rfind(':').filter(is_port).unwrap_or(address.len()))
}

fn aliases(host: &str) -> Vec<&str> {
    if LOOPBACK.contains(&host) { LOOPBACK.to_vec() } else { vec![host] }
}
