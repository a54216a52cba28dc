//! Why input is not an event.

use strum::IntoStaticStr;

/// The closed set of causes, used as a metric label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Malformed,
    UnknownType,
    MissingField,
    InvalidField,
    FutureTime,
    TooLarge,
    UnknownSchema,
}

impl Cause {
    pub const ALL: [Self; 7] = [
        Self::Malformed,
        Self::UnknownType,
        Self::MissingField,
        Self::InvalidField,
        Self::FutureTime,
        Self::TooLarge,
        Self::UnknownSchema,
    ];

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// A rejection with this cause. The message starts with the field at fault, if one is.
    pub fn because(self, message: impl Into<String>) -> Rejection {
        let mut message = message.into();
        // A codec's error can quote a whole schema or record.
        if let Some((cut, _)) = message.char_indices().nth(300) {
            message.replace_range(cut.., "…");
        }
        Rejection { cause: self, message }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Rejection {
    pub cause: Cause,
    pub message: String,
}

/// Why a record was not read: it is bad, or it is too early to tell.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error("{0}")]
    TryAgain(String),
}

/// Refuses input that is larger than one event may be.
pub(crate) fn check_size(bytes: usize) -> Result<(), Rejection> {
    if bytes > crate::MAX_EVENT_BYTES {
        return Err(Cause::TooLarge.because(format!("the event is {bytes} bytes, over 64 KiB")));
    }
    Ok(())
}

/// The start of a user's value, quoted, for a message.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((cut, _)) => format!("{:?}…", &text[..cut]),
        None => format!("{text:?}"),
    }
}
