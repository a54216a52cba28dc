//! Makes one auditor of several shards.
//!
//! A *node* is one `lasthop serve --partitions`, a *shard* is the nodes that have the same partitions,
//! and the *fleet* is all nodes on one topic. Nodes never vote or elect. Each writes heartbeats to a
//! compacted topic and reads everyone's, and so each comes to the same view by itself: who is alive,
//! which partitions nobody has, and who sends the notifications.
//!
//! The heartbeats also say how far each node has got with the messages between shards, which
//! [`rounds`] explains. That is how a node knows that nothing which concerns it is still on its way.
//!
//! ```text
//!                ┌─► outbox ─► TOPIC.messages ─► other nodes' consumers
//! store ─► rounds┤
//!            ▲   └─► heartbeat ─► TOPIC.shards ─► members ─► layout ─► routes, health, notifier
//!            └───────────────────────────────────────┘
//! ```

mod changelog;
mod fleet;
mod heartbeat;
mod layout;
mod members;
mod rounds;
mod worker;

pub use fleet::{Duty, Fleet, Joining};
pub use heartbeat::NodeState;
pub use layout::{Layout, Node, Part};
