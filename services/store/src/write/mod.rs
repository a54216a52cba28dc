//! A batch's way in: the queue, the writer's thread, and one transaction.

pub(crate) mod commit;
pub(crate) mod faults;
pub(crate) mod packed;
pub(crate) mod queue;
pub(crate) mod transaction;
pub(crate) mod writer;
