//! The two places where messages are kept. A store knows queues and bytes, and nothing of letters.

mod local;
mod rabbitmq;

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;

use super::queue::Queue;
use crate::observe::metrics;

pub use local::Local;
pub use rabbitmq::RabbitMq;

/// Due messages that are out of a store and being worked on, at most.
pub const AT_ONCE: usize = 32;

#[derive(Clone)]
pub enum Store {
    Local(Local),
    RabbitMq(Arc<RabbitMq>),
}

pub struct Message {
    pub queue: Queue,
    pub body: Vec<u8>,
    /// Why the body cannot be parsed, for those who look into the store with its own tools.
    pub reason: Option<String>,
}

/// A message that has been read, and is still in its store.
pub struct Delivery {
    pub body: Vec<u8>,
    /// Await this to remove it. Otherwise the next reader gets it again.
    pub remove: BoxFuture<'static, Result<()>>,
}

pub type Deliveries = BoxStream<'static, Result<Delivery>>;

impl Message {
    pub fn new(queue: Queue, body: Vec<u8>) -> Self {
        Self {
            queue,
            body,
            reason: None,
        }
    }
}

impl Store {
    /// The store's name in metrics and health reports.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Local(_) => "sqlite",
            Self::RabbitMq(_) => "rabbitmq",
        }
    }

    pub fn report_connected(&self, connected: bool) {
        if let Self::RabbitMq(_) = self {
            metrics::connected(self.name()).set(u8::from(connected));
        }
    }

    /// Succeeds once all of the messages are durable.
    pub async fn put(&self, messages: Vec<Message>) -> Result<()> {
        match self {
            Self::Local(local) => local.put(messages).await,
            Self::RabbitMq(broker) => broker.put(&messages).await,
        }
    }

    /// Messages as they fall due.
    pub async fn due(&self) -> Result<Deliveries> {
        match self {
            Self::Local(local) => Ok(local.due()),
            Self::RabbitMq(broker) => broker.due().await,
        }
    }

    /// The messages that are dead by now.
    pub async fn dead(&self) -> Result<Deliveries> {
        match self {
            Self::Local(local) => local.dead().await,
            Self::RabbitMq(broker) => broker.dead().await,
        }
    }

    pub async fn depth(&self, queue: Queue) -> Result<u32> {
        match self {
            Self::Local(local) => local.depth(queue).await,
            Self::RabbitMq(broker) => broker.depth(queue).await,
        }
    }
}
