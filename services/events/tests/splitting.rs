//! A broken item never takes its neighbours with it.

use std::io::{self, Read};

use lasthop_events::split::Splitter;

/// Gives a byte at a time, as a slow pipe may.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(1).read(buffer)
    }
}

fn items(source: impl Read) -> Vec<(u64, String)> {
    let (mut splitter, mut found) = (Splitter::new(source), Vec::new());
    while let Some(item) = splitter.next_item().unwrap() {
        found.push((item.line, String::from_utf8_lossy(item.bytes).into_owned()));
    }
    found
}

#[test]
fn items_and_their_lines_do_not_depend_on_how_the_input_arrives() {
    let cases: [(&str, &[(u64, &str)]); 9] = [
        ("\u{feff}{\"a\":1}\r\n\r\n{\"b\":2}", &[(1, "{\"a\":1}"), (3, "{\"b\":2}")]),
        ("[\n {\"a\":\n1},\n 23, {}\n]\n", &[(2, "{\"a\":\n1}"), (4, "23"), (4, "{}")]),
        ("{\"a\":\n{\"b\":2}\n{}\n", &[(1, "{\"a\":"), (2, "{\"b\":2}"), (3, "{}")]),
        ("{\"a\":\"cut\n{}\n", &[(1, "{\"a\":\"cut"), (2, "{}")]),
        ("a title\n{}\n", &[(1, "a title"), (2, "{}")]),
        ("[{},{\"a\":", &[(1, "{}"), (1, "{\"a\":")]),
        ("[\n{},\n", &[(2, "{}"), (1, "[")]),
        ("[INFO] up\n{}\n", &[(1, "INFO] up"), (2, "{}")]),
        ("[]\n[{}]", &[(2, "{}")]),
    ];
    for (input, expected) in cases {
        let expected: Vec<_> =
            expected.iter().map(|(line, item)| (*line, item.to_string())).collect();
        assert_eq!(items(input.as_bytes()), expected, "{input:?}");
        assert_eq!(items(Trickle(input.as_bytes())), expected, "{input:?} trickled");
    }
}

/// Each line opens an object that the next continues, so reading on from each would never end.
#[test]
fn a_run_of_unclosed_objects_is_one_item_a_line() {
    assert_eq!(items("{\"a\":\n".repeat(200_000).as_bytes()).len(), 200_000);
}
