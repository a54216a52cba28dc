//! Turns what delivery providers say, by webhook or in a log, into receipts.
//!
//! A receipt is a `delivered`, `delivery_failed` or `seen` event that names a message in place of a
//! job, since a provider knows only its own message ids. The store finds the job that sent the
//! message. The crate's only I/O is the file in which a hook remembers earlier requests.
//!
//! ```text
//! webhook ─► Hook ─► check the signature ─► Provider ─┬─► status updates ─► Receipts ─► batch
//! Postfix's log ─► MailLog ───────────────────────────┘
//! ```
//!
//! To add a provider, write a module in `webhooks/` that implements `Provider`, and list it there.

mod hook;
mod memory;
mod postfix;
mod receipts;
mod redact;
mod smtp;
mod webhooks;

pub use hook::{Hook, HookSection, Hooks, Refusal, Request};
pub use memory::Memory;
pub use postfix::MailLog;
pub use receipts::Receipts;
