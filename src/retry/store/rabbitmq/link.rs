//! A connection to the broker that knows the ladder's queues.

use std::sync::Arc;

use futures_util::FutureExt;
use lapin::Channel;
use lapin::message::Delivery as Received;
use lapin::options::BasicAckOptions;

use super::topology::Topology;
use crate::retry::store::Delivery;

pub type Link = crate::rabbitmq::Link<Topology>;

impl Link {
    /// Wraps a received message. Its channel stays open until it is acknowledged or dropped.
    pub fn delivery(self: &Arc<Self>, channel: &Channel, received: Received) -> Delivery {
        let (link, channel) = (self.clone(), channel.clone());
        let acknowledge = async move {
            let sent = channel.basic_ack(received.delivery_tag, BasicAckOptions::default());
            Ok(sent.await?)
        };
        Delivery {
            body: received.data,
            remove: async move { link.ask(acknowledge).await }.boxed(),
        }
    }
}
