//! Permits of an application's `RSemaphore`.
//!
//! Redisson records no owners and has no lease, so a crash would lose a permit for good. Each one
//! that is taken here has a token in a set beside the semaphore, and is given back by whoever
//! removes that token.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::waiter::Waiter;
use super::{derived, unique};
use crate::backoff::Backoff;
use crate::cache::script::Script;
use crate::cache::{Cache, Error};

static TAKE: Script = Script::new(include_str!("take.lua"));
static GIVE_BACK: Script = Script::new(concat!(
    include_str!("give_back.lua"),
    include_str!("../announce.lua")
));

pub struct Semaphore {
    cache: Arc<Cache>,
    db: u32,
    name: Vec<u8>,
    /// The key of the set of tokens.
    record: Vec<u8>,
    /// The tokens of the permits that are held or being asked for.
    in_use: Mutex<HashSet<String>>,
    /// Permits dropped since the last recovery. While there are any, one task is at it.
    dropped: AtomicUsize,
}

/// If it is dropped, or cannot be given back at once, it is given back in the background.
pub struct Permit {
    semaphore: Arc<Semaphore>,
    token: String,
    /// Redis may have the token.
    owed: bool,
    runtime: Handle,
}

impl Semaphore {
    /// `holder` stays the same across restarts, and is used by one of these at a time.
    pub fn new(cache: &Arc<Cache>, db: u32, name: &[u8], holder: &str) -> Arc<Self> {
        let prefix = &cache.settings.state_prefix;
        Arc::new(Self {
            cache: cache.clone(),
            db,
            name: name.to_vec(),
            record: derived(prefix, name, &format!(":permits:v1:{holder}")),
            in_use: Mutex::default(),
            dropped: AtomicUsize::new(0),
        })
    }

    /// Takes a permit, and is refused if none is free within `wait`. Safe to cancel.
    pub async fn take(self: &Arc<Self>, wait: Duration) -> Result<Permit, Error> {
        let mut permit = Permit {
            semaphore: self.clone(),
            token: unique(),
            owed: true,
            runtime: Handle::current(),
        };
        self.in_use.lock().insert(permit.token.clone());
        let mut waiter = Waiter::new(&self.cache, self.channel(), wait);
        loop {
            let free: Option<i64> = self.run(&TAKE, &permit.token).await?;
            if free > Some(0) {
                return Ok(permit);
            }
            permit.owed = false;
            if !waiter.wait(None).await {
                let why = match free {
                    Some(_) => format!("has no permit free, {waiter}"),
                    None => "does not exist; the application has to set its permits".into(),
                };
                let name = self.name.escape_ascii();
                return Err(Error::Refused(format!("the semaphore \"{name}\" {why}")));
            }
            permit.owed = true;
        }
    }

    /// Gives back what the holder has taken and no longer uses, as after a crash, and counts it.
    pub async fn recover(&self) -> Result<usize, Error> {
        let members = redis::cmd("SMEMBERS").arg(&self.record).take();
        let mut tokens: Vec<String> = self.cache.ask(self.db, &self.record, members).await?;
        tokens.retain(|token| !self.in_use.lock().contains(token));
        let mut given = 0;
        for token in &tokens {
            given += usize::from(self.give_back(token).await?);
        }
        Ok(given)
    }

    async fn recover_dropped(self: Arc<Self>) {
        let mut backoff = Backoff::default();
        loop {
            let dropped = self.dropped.load(SeqCst);
            match self.recover().await {
                Ok(_) if self.dropped.fetch_sub(dropped, SeqCst) == dropped => return,
                Ok(_) => {}
                Err(_) => backoff.wait().await,
            }
        }
    }

    async fn give_back(&self, token: &str) -> Result<bool, Error> {
        let arguments = (token, self.channel(), self.cache.is_sharded());
        self.run(&GIVE_BACK, arguments).await
    }

    fn channel(&self) -> Vec<u8> {
        derived("redisson_sc:", &self.name, "")
    }

    async fn run<T: redis::FromRedisValue>(
        &self,
        script: &Script,
        arguments: impl redis::ToRedisArgs,
    ) -> Result<T, Error> {
        let keys = [&self.name[..], &self.record];
        self.cache.run(self.db, script, &keys, arguments).await
    }
}

impl Permit {
    pub async fn give_back(mut self) {
        self.owed = self.semaphore.give_back(&self.token).await.is_err();
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.semaphore.in_use.lock().remove(&self.token);
        if self.owed && self.semaphore.dropped.fetch_add(1, SeqCst) == 0 {
            self.runtime.spawn(self.semaphore.clone().recover_dropped());
        }
    }
}
