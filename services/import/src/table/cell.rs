//! Reads a cell as the value of a field, the way that databases and spreadsheets write them.

use lasthop_events::{Input, Shape, json};

/// How exports spell "no value".
const NULLS: &[&str] =
    &["NULL", "null", "\\N", "None", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "<NA>", "-"];

pub(super) fn is_null(text: &str) -> bool {
    NULLS.contains(&text)
}

/// What the events' own rules will not accept is passed on as it is, for them to name.
pub(super) fn read(text: &str, shape: Shape) -> Result<Input<'_>, String> {
    Ok(match shape {
        Shape::Id => id(text)?.into(),
        Shape::Flag => match text.to_lowercase().as_str() {
            "t" | "y" | "yes" | "on" | "1.0" => true.into(),
            "f" | "n" | "no" | "off" | "0.0" => false.into(),
            _ => text.into(),
        },
        Shape::Choice(_) => text.replace(' ', "_").into(),
        Shape::Ids if text.starts_with('[') => {
            let wrapped = format!("{{\"ids\":{text}}}");
            let mut pairs = json::pairs(wrapped.as_bytes()).map_err(|_| "not a JSON list")?;
            match pairs.pop() {
                Some((_, Input::List(ids))) => Input::List(ids.into_iter().map(owned).collect()),
                _ => Input::Unusable,
            }
        }
        // Bare, or in braces as PostgreSQL writes an array.
        Shape::Ids => text.trim_matches(['{', '}']).split([',', ';']).collect::<Vec<_>>().into(),
        Shape::Labels => Input::Map(json::pairs(text.as_bytes()).map_err(|error| error.message)?),
        Shape::Surface | Shape::Text | Shape::Time | Shape::Count => text.into(),
    })
}

fn owned(input: Input<'_>) -> Input<'static> {
    match input {
        Input::Text(text) => Input::Text(text.into_owned().into()),
        Input::Number(number) => Input::Number(number.into_owned().into()),
        Input::Null => Input::Null,
        _ => Input::Unusable,
    }
}

/// An id that has passed through a floating-point column must still match its other half.
fn id(text: &str) -> Result<&str, String> {
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    // A short hexadecimal id such as 1e21 has neither a point nor a sign.
    let rounded = text.split_once(['e', 'E']).is_some_and(|(mantissa, exponent)| {
        text.contains(['.', ',', '+'])
            && digits(&mantissa.replacen(['.', ','], "", 1))
            && digits(exponent.trim_start_matches('+'))
    });
    if rounded {
        return Err(format!("{text} has lost digits; export the column as text or as an integer"));
    }
    Ok(text.strip_suffix(".0").filter(|whole| digits(whole)).unwrap_or(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_keeps_its_digits_or_is_refused() {
        for kept in ["1234567890123456789012", "007", "1712345678.000100", "1e21", "v1.0"] {
            assert_eq!(id(kept), Ok(kept));
        }
        assert_eq!(id("42.0"), Ok("42"));
        for rounded in ["1.23457E+18", "1,23457E+18", "1E+18", "1.2345678901234568e18"] {
            assert!(id(rounded).is_err(), "{rounded}");
        }
    }

    #[test]
    fn a_list_is_json_or_separated() {
        for text in [r#"["a","b"]"#, "a,b", "a;b", "{a,b}"] {
            assert_eq!(read(text, Shape::Ids), Ok(vec!["a", "b"].into()), "{text}");
        }
    }
}
