//! The leader's lock, and the record that only its holder may write.

use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, cmd};

use super::script::Script;
use super::{Cache, Error};

static CLAIM: Script = Script::new(include_str!("claim.lua"));
static RELEASE: Script = Script::new(include_str!("release.lua"));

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
        let arguments = (&self.owner, Self::LENGTH.as_millis() as u64, record);
        self.ask(CLAIM.whole(&self.keys(), arguments)).await
    }

    pub async fn release(&self) -> Result<bool, Error> {
        self.ask(RELEASE.whole(&self.keys(), &self.owner)).await
    }

    pub async fn record(&self) -> Result<Option<String>, Error> {
        self.ask(cmd("GET").arg(&self.record).take()).await
    }

    fn keys(&self) -> [&[u8]; 2] {
        [self.lock.as_bytes(), self.record.as_bytes()]
    }

    async fn ask<T: redis::FromRedisValue>(&self, command: Cmd) -> Result<T, Error> {
        self.cache
            .ask(self.cache.settings.db, self.lock.as_bytes(), command)
            .await
    }
}
