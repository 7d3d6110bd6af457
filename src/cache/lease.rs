//! The leader's lock, and the record that only its holder may write.

use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, cmd};

use super::{Cache, Error};

pub struct Lease {
    cache: Arc<Cache>,
    owner: String,
    /// Both have the daemon's name as their hash tag, so that one script can use them.
    lock: String,
    record: String,
}

impl Lease {
    /// How long the lock outlives its holder.
    pub const LENGTH: Duration = Duration::from_secs(3);

    pub fn new(cache: Arc<Cache>, name: &str, owner: &str) -> Self {
        let key = |what| format!("{}{{{name}}}:{what}", cache.settings.state_prefix);
        Self {
            owner: owner.to_owned(),
            lock: key("leader"),
            record: key("checkpoint"),
            cache,
        }
    }

    /// Takes or renews the lock, and stores `record` if given. False if another daemon has it.
    pub async fn claim(&self, record: Option<&str>) -> Result<bool, Error> {
        let mut claim = self.script(include_str!("claim.lua"));
        claim.arg(Self::LENGTH.as_millis() as u64).arg(record);
        self.ask(claim).await
    }

    pub async fn release(&self) -> Result<bool, Error> {
        self.ask(self.script(include_str!("release.lua"))).await
    }

    pub async fn record(&self) -> Result<Option<String>, Error> {
        self.ask(cmd("GET").arg(&self.record).take()).await
    }

    fn script(&self, source: &str) -> Cmd {
        cmd("EVAL")
            .arg(source)
            .arg(2)
            .arg(&self.lock)
            .arg(&self.record)
            .arg(&self.owner)
            .take()
    }

    async fn ask<T: redis::FromRedisValue>(&self, command: Cmd) -> Result<T, Error> {
        self.cache
            .ask(self.cache.settings.db, self.lock.as_bytes(), command)
            .await
    }
}
