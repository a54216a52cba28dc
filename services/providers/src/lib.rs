//! Turns what delivery providers say, by webhook or in a log, into receipts. No I/O.
//!
//! To add a provider, write a module in `webhooks/` that implements `Provider`, and list it there.

mod hook;
mod postfix;
mod receipts;
mod redact;
mod webhooks;

pub use hook::{Hook, HookSection, Hooks, Request};
pub use postfix::MailLog;
pub use receipts::Receipts;
