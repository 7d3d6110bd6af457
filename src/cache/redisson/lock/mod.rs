//! Taking, renewing and releasing locks. Each acquisition has an owner of its own, so none is
//! reentrant, and two of the daemon's tasks exclude each other.

mod watchdog;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::Instant;

pub use watchdog::Watchdog;

use super::waiter::{QUICK_POLL, Waiter};
use super::{derived, unique};
use crate::cache::script::Script;
use crate::cache::{Cache, Error};
use crate::operation::LockKind;

/// How long a lock outlives its holder.
const LEASE_MS: u64 = 5000;
/// As much of the lease as is left if Redis's clock runs a little fast.
const CERTAIN: Duration = Duration::from_millis(LEASE_MS - LEASE_MS / 50);

static ACQUIRE: Script = Script::new(include_str!("acquire.lua"));
static RENEW: Script = Script::new(concat!(
    include_str!("owned.lua"),
    include_str!("renew.lua")
));
static RELEASE: Script = Script::new(concat!(
    include_str!("owned.lua"),
    include_str!("release.lua"),
    include_str!("../announce.lua")
));

/// A lock that the watchdog renews. If it is dropped, the lock stays until its lease runs out.
pub struct Held(Arc<Ownership>);

/// What a write needs to show that the lock is still held.
#[derive(Debug, Clone)]
pub struct Claim {
    pub name: Vec<u8>,
    pub kind: LockKind,
    /// The hash field that proves ownership, or the value of a simple lock.
    pub token: String,
    /// The lease certainly lasts until then.
    pub until: Instant,
}

struct Ownership {
    cache: Arc<Cache>,
    db: u32,
    name: Vec<u8>,
    kind: LockKind,
    token: String,
    until: Mutex<Instant>,
}

/// A request for a lock whose answer has not come. If it never does, the lock is given back.
struct Unanswered<'a>(Option<&'a Arc<Ownership>>);

impl Cache {
    /// Takes a lock, and is refused if another still has it after `wait`. Safe to cancel.
    pub async fn lock(
        self: &Arc<Self>,
        db: u32,
        name: &[u8],
        kind: LockKind,
        wait: Duration,
    ) -> Result<Held, Error> {
        let hold = Arc::new(Ownership::new(self, db, name, kind));
        let mut waiter = Waiter::new(self, hold.channel(), wait);
        while let Some(ttl) = hold.acquire().await? {
            // Nobody announces an expiry, and applications release simple locks in silence.
            let unannounced = match kind {
                LockKind::Simple => Some(QUICK_POLL),
                _ => (u64::try_from(ttl).ok()).map(|ttl| Duration::from_millis(ttl + 1)),
            };
            if !waiter.wait(unannounced).await {
                let name = name.escape_ascii();
                let why = format!("the lock \"{name}\" is held by another client, {waiter}");
                return Err(Error::Refused(why));
            }
        }
        self.redisson.watchdog.watch(&hold);
        Ok(Held(hold))
    }
}

impl Held {
    pub fn claim(&self) -> Claim {
        Claim {
            name: self.0.name.clone(),
            kind: self.0.kind,
            token: self.0.token.clone(),
            until: *self.0.until.lock(),
        }
    }

    /// Frees the lock and wakes its waiters. A lock that has been lost is left to its new holder.
    pub async fn release(self) -> Result<(), Error> {
        self.0.release().await
    }
}

impl Ownership {
    fn new(cache: &Arc<Cache>, db: u32, name: &[u8], kind: LockKind) -> Self {
        let token = match kind {
            LockKind::ReadWrite => unique() + ":write",
            LockKind::Reentrant | LockKind::Simple => unique(),
        };
        Self {
            cache: cache.clone(),
            db,
            name: name.to_vec(),
            kind,
            token,
            until: Mutex::new(Instant::now()),
        }
    }

    /// Returns the time to live of another's hold, in ms, if there is one.
    async fn acquire(self: &Arc<Self>) -> Result<Option<i64>, Error> {
        let mut unanswered = Unanswered(Some(self));
        *self.until.lock() = Instant::now() + CERTAIN;
        let reply = self.run(&ACQUIRE, LEASE_MS).await;
        unanswered.0 = None;
        reply
    }

    /// Says whether the lock is still held.
    async fn renew(&self) -> Result<bool, Error> {
        let sent = Instant::now();
        let held = self.run(&RENEW, LEASE_MS).await?;
        *self.until.lock() = if held { sent + CERTAIN } else { sent };
        Ok(held)
    }

    async fn release(&self) -> Result<(), Error> {
        // To Redisson, 1 means that all waiters may go on, as readers can, and 0 that one may.
        let message = u8::from(self.kind == LockKind::ReadWrite);
        let announcement = (message, self.channel(), self.cache.is_sharded());
        self.run(&RELEASE, announcement).await
    }

    fn channel(&self) -> Vec<u8> {
        let prefix = match self.kind {
            LockKind::ReadWrite => "redisson_rwlock:",
            LockKind::Reentrant | LockKind::Simple => "redisson_lock__channel:",
        };
        derived(prefix, &self.name, "")
    }

    async fn run<T: redis::FromRedisValue>(
        &self,
        script: &Script,
        further: impl redis::ToRedisArgs,
    ) -> Result<T, Error> {
        let kind = match self.kind {
            LockKind::ReadWrite => "read-write",
            LockKind::Reentrant => "reentrant",
            LockKind::Simple => "simple",
        };
        let (keys, arguments) = ([&self.name[..]], (kind, &self.token, further));
        self.cache.run(self.db, script, &keys, arguments).await
    }
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let Some(hold) = self.0.cloned()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(async move { hold.release().await });
        }
    }
}
