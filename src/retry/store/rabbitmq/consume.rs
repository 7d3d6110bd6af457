//! Receiving due messages.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use lapin::options::BasicQosOptions;
use lapin::types::ShortString;
use lapin::{Channel, Consumer};
use tokio::time::timeout;

use super::link::Link;
use crate::retry::queue::Queue;
use crate::retry::store::{AT_ONCE, Deliveries, Delivery};

const QUIET: Duration = Duration::from_secs(3);

pub struct Subscription {
    link: Arc<Link>,
    channel: Channel,
    consumer: Consumer,
}

impl Subscription {
    pub async fn open(link: &Arc<Link>) -> Result<Self> {
        link.ask(async {
            let channel = link.channel().await?;
            link.topology.declare(&channel, Queue::Due).await?;
            let prefetch = channel.basic_qos(AT_ONCE.try_into()?, BasicQosOptions::default());
            prefetch.await?;
            // A task of its own sees this through. Were it dropped halfway, lapin would keep a
            // consumer that takes messages and that nobody reads.
            let consumer = tokio::spawn(consume(channel.clone(), link.topology.name(Queue::Due)));
            Ok(Self {
                link: link.clone(),
                consumer: consumer.await??,
                channel,
            })
        })
        .await
    }

    pub fn deliveries(self) -> Deliveries {
        let next = |mut this: Self| async { Ok(this.next().await?.map(|next| (next, this))) };
        stream::try_unfold(self, next).boxed()
    }

    /// Waits for as long as the connection's heartbeats arrive.
    async fn next(&mut self) -> Result<Option<Delivery>> {
        let received = match timeout(QUIET, self.consumer.next()).await {
            Ok(received) => received,
            // If the queue is deleted and at once declared again, RabbitMQ 3.10 moves its consumer
            // over unannounced, and may withhold messages from it. So a consumer that has been
            // used is replaced when it falls quiet.
            Err(_) => {
                *self = Self::open(&self.link).await?;
                self.consumer.next().await
            }
        };
        let received = received.transpose();
        let received = received.map_err(|error| self.link.explain(error.into()))?;
        Ok(received.map(|received| self.link.delivery(&self.channel, received)))
    }
}

async fn consume(channel: Channel, queue: ShortString) -> lapin::Result<Consumer> {
    let consumer = channel.basic_consume(queue, "".into(), <_>::default(), <_>::default());
    consumer.await
}
