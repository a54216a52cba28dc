//! Blanks all that may be a message's text in a payload that has to be kept.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

/// In JSON that may be broken anywhere: a name, any other string, or a stray word.
static JSON: LazyLock<Regex> = LazyLock::new(|| {
    let string = r#""(?:[^"\\]|\\.)*"?"#;
    let pattern =
        format!(r#"(?s-u)("([\w.-]+)"\s*:\s*)({string}|[\w.+-]+)?|{string}|[^"\s\[\]{{}},:]+"#);
    Regex::new(&pattern).expect("the pattern is valid")
});

static FORM: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s-u)(([^&=]*)=)([^&]*)").expect("the pattern is valid"));

/// The payload, JSON or a form, with only the values of these fields left in it.
pub(crate) fn redact(payload: &[u8], harmless: &[&str]) -> Vec<u8> {
    let (pattern, blank) =
        if payload.contains(&b'"') { (&JSON, &b"\"\""[..]) } else { (&FORM, &b""[..]) };
    let replace = |found: &Captures<'_>| match (found.get(1), found.get(3)) {
        (Some(_), None) => found[0].to_vec(),
        (Some(_), _) if harmless.iter().any(|name| name.as_bytes() == &found[2]) => {
            found[0].to_vec()
        }
        (name, _) => [name.map_or(&[][..], |it| it.as_bytes()), blank].concat(),
    };
    pattern.replace_all(payload, replace).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_harmless_values_are_left_wherever_the_payload_breaks() {
        let redacted = |text: &str| String::from_utf8(redact(text.as_bytes(), &["id"])).unwrap();
        let json =
            r#"{"id": "m1", "to":["hush"], "text":{"body":"say \"id\":\"hush\"", "pin":4711}}"#;
        assert_eq!(redacted(json), r#"{"id": "m1", "to":[""], "text":{"body":"", "pin":""}}"#);
        for cut in 0..json.len() {
            for broken in [&json[..cut], &json.replacen('"', "", cut % 8)[..]] {
                let left = redacted(broken);
                assert!(!left.contains("hus") && !left.contains("47"), "{left}");
            }
        }
        assert_eq!(redacted("id=m1&Body=hush+now&x"), "id=m1&Body=&x");
    }
}
