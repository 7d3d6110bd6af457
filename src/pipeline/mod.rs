//! The daemon: it moves operations from the log to Redis, and the position behind them.

mod auditor;
mod batch;
mod budget;
mod delay;
mod executor;
mod failures;
mod filler;
mod follower;
mod gate;
mod leadership;
mod ledger;
mod live;
mod newest;
mod querying;
mod reload;
mod replay;
mod rollback;
mod sampler;
mod semaphores;
mod start;
mod state;
mod store;
mod survey;
mod sweeper;
mod term;
mod warm;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use survey::{describe_queries, survey};
pub use warm::Warmer;
pub use worker::Worker;

use crate::backoff::Backoff;
use crate::cache::{self, Cache, Lease};
use crate::config::Config;
use crate::feed::Feed;
use crate::observe::{Health, Role, http};
use crate::operation::Failure;
use crate::retry::{Ladder, Letter};
use crate::rules::Rules;
use state::RedisHistory;
use store::Store;
use term::Term;

/// What lasts for as long as the process, whether it leads or stands by.
struct Daemon {
    /// As it was at the start. The rules in force are `rules`.
    config: Config,
    rules: Mutex<Arc<Rules>>,
    /// The rules that the leader's reader has gone over to.
    followed: Mutex<Arc<Rules>>,
    health: Health,
    store: Store,
    cache: Arc<Cache>,
    worker: Worker,
    lease: Lease,
    ladder: Ladder,
    feed: Option<Feed>,
    history: Mutex<RedisHistory>,
    stop: CancellationToken,
}

/// Runs the daemon until `stop`, or until it meets something that only an operator can mend.
pub async fn run(config: Config, stop: CancellationToken) -> Result<()> {
    // First, since until then the signal would end the process.
    let hangups = signal(SignalKind::hangup())?;
    let (store, saved) = Store::open(&config.state_dir, &config.name)?;
    let health = Health::default();
    http::serve(config.listen, health.clone()).await?;
    health.introduce(&config.name, config.rules.listed());
    let cache = Cache::new(&config.redis);
    if let Err(cache::Error::Unfit(why)) = cache.check(config.rules.databases()).await {
        bail!("redis: {why}");
    }
    let daemon = Arc::new(Daemon {
        ladder: Ladder::open(
            &config.retry,
            &config.name,
            &config.state_dir,
            health.clone(),
        )
        .await?,
        worker: Worker::new(cache.clone(), &config),
        feed: (config.feed.as_ref())
            .map(|feed| Feed::new(feed, &config.mysql, &health))
            .transpose()?,
        lease: Lease::new(cache.clone(), &config.name, store.id()),
        history: Mutex::new(
            saved
                .as_ref()
                .map(|s| s.progress.history.clone())
                .unwrap_or_default(),
        ),
        rules: Mutex::new(config.rules.clone()),
        followed: Mutex::new(config.rules.clone()),
        config,
        health,
        store,
        cache,
        stop,
    });
    let mut background = JoinSet::new();
    background.spawn(daemon.clone().watch_redis());
    background.spawn(daemon.clone().retry());

    let terms = async {
        let Some(saved) = daemon
            .stop
            .run_until_cancelled(start::prepare(&daemon, saved))
            .await
        else {
            return Ok(());
        };
        let mut saved = saved?;
        background.spawn(daemon.clone().reload(hangups));
        while let Some(elected) = daemon
            .stop
            .run_until_cancelled(leadership::elect(&daemon, saved))
            .await
        {
            saved = Term::serve(&daemon, elected?).await?;
        }
        Ok(())
    };
    let result = terms.await;
    daemon.health.set_role(Role::Stopping);
    result
}

/// Whether a daemon of this name has left its state, in Redis or on this disk.
pub async fn has_run(config: &Config, cache: &Arc<Cache>) -> bool {
    let shared = Lease::new(cache.clone(), &config.name, "").record().await;
    matches!(shared, Ok(Some(_))) || Store::file(&config.state_dir, &config.name).exists()
}

impl Daemon {
    fn rules(&self) -> Arc<Rules> {
        self.rules.lock().clone()
    }

    /// Notes that the reader goes by these rules. Any others miss rows from now on.
    fn follow(&self, rules: Arc<Rules>) {
        let is_followed = |fingerprint: &String| rules.fingerprints().contains(fingerprint);
        self.history.lock().filled.retain(is_followed);
        *self.followed.lock() = rules;
    }

    async fn reload(self: Arc<Self>, hangups: Signal) {
        reload::watch(&self, hangups).await;
    }

    /// Gives back the semaphores' permits that the last leader died with.
    async fn recover_permits(&self) {
        let mut backoff = Backoff::default();
        while self.worker.semaphores.recover(&self.rules()).await.is_err() {
            backoff.wait().await;
        }
    }

    async fn watch_redis(self: Arc<Self>) {
        self.cache.watch(&self.health).await;
    }

    fn stands_by(&self) -> bool {
        self.health.role() == Role::Standby
    }

    /// A standby leaves the broker's letters to the leader, whose markers must know of each
    /// repair. Those on its own disk the leader has replayed, so it may work them off.
    async fn retry(self: Arc<Self>) {
        let until = async |idle: bool| {
            while idle != (self.stands_by() && self.config.retry.rabbitmq.is_some()) {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        };
        loop {
            tokio::select! {
                () = self.ladder.run(|letter| self.attempt(letter)) => {}
                () = until(true) => until(false).await,
            }
        }
    }

    async fn attempt(&self, letter: Arc<Letter>) -> Vec<Failure> {
        let failures = self.worker.repeat(&letter.operations, self.rules()).await;
        let failed: usize = failures.iter().map(|f| f.operation.keys().len()).sum();
        if letter.refused && failed != letter.key_count() && !self.stands_by() {
            self.history.lock().note_repair();
        }
        failures
    }
}
