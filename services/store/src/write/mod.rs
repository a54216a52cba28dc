//! A batch's way in: the queue, the writer's thread, folding, and one transaction.

pub(crate) mod commit;
pub(crate) mod prepare;
pub(crate) mod queue;
pub(crate) mod transaction;
pub(crate) mod writer;
