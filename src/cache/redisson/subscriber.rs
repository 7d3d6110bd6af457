//! One connection to each primary, subscribed to the channels that someone is waiting on.
//!
//! It is opened for the first waiter, and closed when it fails or has long been idle.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{PushInfo, PushKind, Value, cmd};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tracing::debug;

use crate::cache::node::Node;

const IDLE: Duration = Duration::from_secs(30);
/// How long a server that would not have a subscriber is left alone.
const REST: Duration = Duration::from_secs(2);

/// By the primary's address.
#[derive(Default)]
pub struct Subscribers(Mutex<HashMap<String, Weak<Subscriber>>>);

#[derive(Default)]
struct Subscriber {
    channels: Mutex<HashMap<Vec<u8>, Weak<Subscription>>>,
    /// There is a new channel, or the connection has closed.
    changed: Notify,
    closed: AtomicBool,
    sharded: bool,
}

/// Shared by all who wait on a channel.
#[derive(Default)]
pub struct Subscription {
    /// Rung by each message, and whenever one may have been missed.
    pub bell: Notify,
    asked: AtomicBool,
    live: AtomicBool,
}

impl Subscription {
    pub fn is_live(&self) -> bool {
        self.live.load(Relaxed)
    }

    fn set_live(&self, live: bool) {
        self.live.store(live, Relaxed);
        self.bell.notify_one();
    }
}

impl Subscribers {
    pub fn subscribe(&self, node: &Arc<Node>, channel: &[u8], sharded: bool) -> Arc<Subscription> {
        let (mut subscribers, address) = (self.0.lock(), node.endpoint.to_string());
        if let Some(subscriber) = subscribers.get(&address).and_then(Weak::upgrade) {
            return subscriber.subscribe(channel);
        }
        let subscriber = Arc::new(Subscriber {
            sharded,
            ..Subscriber::default()
        });
        subscribers.retain(|_, subscriber| subscriber.strong_count() > 0);
        subscribers.insert(address, Arc::downgrade(&subscriber));
        tokio::spawn(subscriber.clone().run(node.clone()));
        subscriber.subscribe(channel)
    }
}

impl Subscriber {
    fn subscribe(&self, channel: &[u8]) -> Arc<Subscription> {
        let mut channels = self.channels.lock();
        let known = channels.get(channel).and_then(Weak::upgrade);
        known.unwrap_or_else(|| {
            let subscription = Arc::default();
            channels.insert(channel.to_vec(), Arc::downgrade(&subscription));
            self.changed.notify_one();
            subscription
        })
    }

    async fn run(self: Arc<Self>, node: Arc<Node>) {
        let ended = self.serve(&node).await;
        for subscription in self.channels.lock().values().filter_map(Weak::upgrade) {
            subscription.set_live(false);
        }
        if ended.is_err() {
            // Not the error: a server that does not know HELLO repeats the password in it.
            debug!("redis: waiters poll, for want of a subscription");
            sleep(REST).await;
        }
    }

    async fn serve(self: &Arc<Self>, node: &Node) -> anyhow::Result<()> {
        let listener = Arc::downgrade(self);
        let hear = move |push| {
            listener.upgrade().inspect(|listener| listener.hear(&push));
            Ok::<_, !>(())
        };
        let link = node.listen(hear).await?;
        loop {
            let idle = timeout(IDLE, self.changed.notified()).await.is_err();
            let mut changes = Vec::new();
            self.channels.lock().retain(|channel, subscription| {
                let wanted = subscription.upgrade();
                let keep = wanted.is_some();
                if !(wanted.as_ref()).is_some_and(|wanted| wanted.asked.swap(true, Relaxed)) {
                    changes.push(self.change(link.clone(), channel.clone(), wanted));
                }
                keep
            });
            if self.closed.load(Relaxed) || idle && self.channels.lock().is_empty() {
                return Ok(());
            }
            try_join_all(changes).await?;
        }
    }

    /// Joins a channel that is wanted, and leaves one that is not.
    async fn change(
        &self,
        mut link: MultiplexedConnection,
        channel: Vec<u8>,
        wanted: Option<Arc<Subscription>>,
    ) -> redis::RedisResult<()> {
        let (plain, sharded) = match wanted {
            Some(_) => ("SUBSCRIBE", "SSUBSCRIBE"),
            None => ("UNSUBSCRIBE", "SUNSUBSCRIBE"),
        };
        let reply = link.send_packed_command(cmd(plain).arg(&channel)).await?;
        if self.sharded {
            // Refused before Redis 7, where Redisson does without it too.
            link.send_packed_command(cmd(sharded).arg(&channel)).await?;
        }
        if let Some(subscription) = wanted {
            subscription.set_live(!matches!(reply, Value::ServerError(_)));
        }
        Ok(())
    }

    fn hear(&self, push: &PushInfo) {
        match (&push.kind, push.data.first()) {
            (PushKind::Message | PushKind::SMessage, Some(Value::BulkString(channel))) => {
                let subscription = self.channels.lock().get(channel).and_then(Weak::upgrade);
                subscription.inspect(|subscription| subscription.bell.notify_one());
            }
            (PushKind::Disconnection, _) => {
                self.closed.store(true, Relaxed);
                self.changed.notify_one();
            }
            _ => {}
        }
    }
}
