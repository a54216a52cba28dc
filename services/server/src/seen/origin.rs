//! A site whose pages may post seen tokens.

use std::str::FromStr;

use axum::http::{HeaderValue, Uri};

/// Held as browsers spell `Origin`: in lower case, with no default port and no slash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin(String);

impl Origin {
    pub(super) fn is(&self, header: &HeaderValue) -> bool {
        self.0 == *header
    }
}

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str =
            "expected an origin such as https://app.example.com, with no path or wildcard";
        let uri: Uri = text.trim().to_ascii_lowercase().parse().map_err(|_| EXPECTED)?;
        let (scheme, authority) = uri.scheme_str().zip(uri.authority()).ok_or(EXPECTED)?;
        if uri.path() != "/" || uri.query().is_some() || text.contains(['*', '@']) {
            return Err(EXPECTED);
        }
        Ok(Self(match (scheme, authority.port_u16()) {
            ("http", Some(80)) | ("https", Some(443)) => format!("{scheme}://{}", authority.host()),
            _ => format!("{scheme}://{authority}"),
        }))
    }
}
