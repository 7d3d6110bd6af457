//! The retry ladder. What failed is packed into letters, each letter is tried again once after
//! each delay, and what still fails rests as a dead letter. Letters are kept in RabbitMQ or in
//! the state folder.

mod dead;
mod ladder;
mod letter;
mod packing;
mod queue;
mod store;
mod worker;

use std::time::Duration;

use crate::endpoint::Endpoint;

pub use dead::{Dead, Verdict};
pub use ladder::Ladder;
pub use letter::Letter;

#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    /// The wait before each retry. With none, a failure is a dead letter at once.
    pub delays: Vec<Duration>,
    /// Without a broker, letters are kept in the state folder.
    pub rabbitmq: Option<Endpoint>,
}
