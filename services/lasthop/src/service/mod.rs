//! A running service: its port, its store, and Kafka beside it.

pub mod following;
pub mod listening;
pub mod postgres;
mod publishing;
pub mod reloading;
pub mod wiring;
