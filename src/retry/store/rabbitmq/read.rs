//! Reading queues. A message stays the broker's until it is acknowledged, and goes back to its
//! queue when the channel that it came on closes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::{FutureExt, StreamExt, stream};
use lapin::Channel;
use lapin::options::{BasicAckOptions, BasicGetOptions, BasicNackOptions, BasicQosOptions};
use lapin::protocol::constants::REPLY_SUCCESS;
use tokio::time::{sleep, timeout};

use super::link::Link;
use crate::retry::queue::Queue;
use crate::retry::store::{AT_ONCE, Deliveries, Delivery};

const RETURN_POLL: Duration = Duration::from_millis(10);
const RETURN_WAIT: Duration = Duration::from_secs(3);

pub async fn due(link: &Arc<Link>) -> Result<Deliveries> {
    let channel = link.channel().await?;
    link.topology.declare(&channel, Queue::Due).await?;
    let prefetch = AT_ONCE.try_into()?;
    channel
        .basic_qos(prefetch, BasicQosOptions::default())
        .await?;
    let queue = link.topology.name(Queue::Due);
    let consumer = channel.basic_consume(queue, "".into(), <_>::default(), <_>::default());
    let link = link.clone();
    // The consumer keeps its channel open.
    let deliveries = consumer.await?.map(move |received| match received {
        Ok(received) => Ok(delivery(&link, received)),
        Err(error) => Err(link.explain(error.into())),
    });
    Ok(deliveries.boxed())
}

pub async fn dead(link: &Arc<Link>) -> Result<Deliveries> {
    let channel = link.channel().await?;
    let review = Review {
        unseen: link.topology.declare(&channel, Queue::Dead).await?,
        link: link.clone(),
        channel,
        held: Arc::default(),
    };
    let next = |mut review: Review| async {
        let link = review.link.clone();
        let delivery = link.ask(review.next()).await?;
        Ok(delivery.map(|delivery| (delivery, review)))
    };
    Ok(stream::try_unfold(review, next).boxed())
}

/// One pass over the dead letters. Those that are kept stay unacknowledged until its end, so
/// that none is seen twice.
struct Review {
    link: Arc<Link>,
    channel: Channel,
    unseen: u32,
    /// Seen and not removed.
    held: Arc<AtomicU32>,
}

impl Review {
    async fn next(&mut self) -> Result<Option<Delivery>> {
        if self.unseen > 0 {
            self.unseen -= 1;
            let queue = self.link.topology.name(Queue::Dead);
            let got = self.channel.basic_get(queue, BasicGetOptions::default());
            if let Some(got) = got.await? {
                return Ok(Some(self.hold(delivery(&self.link, got.delivery))));
            }
        }
        self.finish().await?;
        Ok(None)
    }

    fn hold(&self, Delivery { body, remove }: Delivery) -> Delivery {
        let held = self.held.clone();
        held.fetch_add(1, Relaxed);
        let remove = remove.inspect(move |_| _ = held.fetch_sub(1, Relaxed));
        let remove = remove.boxed();
        Delivery { body, remove }
    }

    async fn finish(&self) -> Result<()> {
        let all = BasicNackOptions {
            multiple: true,
            requeue: true,
        };
        self.channel.basic_nack(0, all).await?;
        // Nothing answers that, and a review that follows at once must find the letters back.
        let kept = self.held.load(Relaxed);
        let back = async {
            while self
                .link
                .topology
                .declare(&self.channel, Queue::Dead)
                .await?
                < kept
            {
                sleep(RETURN_POLL).await;
            }
            anyhow::Ok(())
        };
        // Someone else may have taken them meanwhile.
        timeout(RETURN_WAIT, back).await.unwrap_or(Ok(()))?;
        Ok(self.channel.close(REPLY_SUCCESS, "".into()).await?)
    }
}

fn delivery(link: &Arc<Link>, received: lapin::message::Delivery) -> Delivery {
    let link = link.clone();
    let acknowledge = async move {
        let sent = received.acker.ack(BasicAckOptions::default()).await?;
        ensure!(sent, "the channel closed before a letter was acknowledged");
        Ok(())
    };
    Delivery {
        body: received.data,
        remove: async move { link.ask(acknowledge).await }.boxed(),
    }
}
