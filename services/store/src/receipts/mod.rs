//! Brings receipts and the jobs that sent their messages together, whichever comes first.

pub(crate) mod matching;
mod tree;
