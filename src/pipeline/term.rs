//! A daemon's time as the leader.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::delay::Delays;
use super::executor::Executor;
use super::failures::Failures;
use super::filler::Filler;
use super::leadership::Renewer;
use super::ledger::Ledger;
use super::replay::Replays;
use super::rollback::Markers;
use super::sampler::Sampler;
use super::state::{Progress, Saved};
use super::sweeper::Sweeper;
use super::{Daemon, auditor, live};
use crate::feed;
use crate::observe::Role;
use crate::source::{Position, Visibility};

const SAVE_EVERY: Duration = Duration::from_millis(250);
/// How long a stop waits for work in hand. What takes longer is done after the next start.
const DRAIN: Duration = Duration::from_secs(5);

pub(super) struct Term {
    pub daemon: Arc<Daemon>,
    pub ledger: Ledger,
    pub visibility: Arc<Visibility>,
    /// Covers every change that has been dispatched.
    pub dispatched: Mutex<Position>,
    pub executor: Executor,
    pub delays: Delays,
    pub sweeper: Sweeper,
    pub filler: Filler,
    pub sampler: Sampler,
    pub failures: Failures,
    /// Replays for second deletes that memory had no room for.
    pub overflow: Replays,
    /// Replays for what Redis has missed or lost.
    pub repairs: Replays,
    /// How far the broker has confirmed the feed.
    fed: Option<watch::Sender<feed::Checkpoint>>,
    tasks: Mutex<JoinSet<()>>,
}

impl Term {
    /// Leads until the daemon is stopped or loses its lock, and returns what was saved last.
    pub async fn serve(daemon: &Arc<Daemon>, mut saved: Saved) -> Result<Saved> {
        let drained = std::mem::take(&mut saved.drained);
        daemon.store.save(&saved).await?;
        let term = Self::begin(daemon, saved.progress.clone());
        match drained {
            true => term.executor.gate.open(),
            false => {
                term.spawn(|term| async move { term.executor.gate.open_after_crash(&term).await })
            }
        }
        let (mut renewer, mut markers) = (Renewer::new(daemon).await, Markers::default());
        // Nothing is written without a lease, so the first is there before the first change.
        renewer.renew(&term).await;
        let stopped = tokio::select! {
            () = term.follow_and_drain() => true,
            () = renewer.keep(&term) => false,
            () = term.keep_saving(&mut saved, &mut markers) => false,
        };
        // Ending the tasks drops their holds, so the ledger is read for the last time before that.
        saved.progress = term.progress();
        if stopped {
            let last_words = async {
                markers.check(&term).await;
                renewer.renew(&term).await;
                let _ = daemon.lease.release().await;
            };
            let _ = timeout(Duration::from_secs(1), last_words).await;
            saved.progress = term.progress();
            let position = &saved.progress.checkpoint.position;
            saved.drained = term.ledger.is_idle()
                && position.covers(&term.dispatched.lock())
                && term.executor.gate.is_new(position);
            info!("stopped at {position}");
        } else {
            warn!("another daemon has taken the lock");
            daemon.health.set_role(Role::Starting);
            daemon.health.reset();
            saved.standby = true;
        }
        term.tasks.lock().abort_all();
        daemon.store.save(&saved).await?;
        Ok(saved)
    }

    fn begin(daemon: &Arc<Daemon>, progress: Progress) -> Arc<Self> {
        let Progress {
            checkpoint,
            mut history,
            feed,
        } = progress;
        info!("leading from {}", checkpoint.position);
        history.repairs = history.repairs.max(daemon.history.lock().repairs);
        *daemon.history.lock() = history;
        daemon.follow(daemon.rules());
        let first =
            |_| feed::Checkpoint::new(checkpoint.position.clone(), checkpoint.layouts.clone());
        let fed = feed.or(daemon.feed.as_ref().map(first));
        let term = Arc::new(Self {
            fed: fed.map(watch::Sender::new),
            daemon: daemon.clone(),
            visibility: Visibility::new(&daemon.config.mysql, checkpoint.position.clone()),
            dispatched: Mutex::new(checkpoint.position.clone()),
            ledger: Ledger::new(checkpoint),
            executor: Executor::default(),
            delays: Delays::default(),
            sweeper: Sweeper::default(),
            filler: Filler::default(),
            sampler: Sampler::default(),
            failures: Failures::default(),
            overflow: Replays::new("overflow"),
            repairs: Replays::new("redis"),
            tasks: Mutex::default(),
        });
        term.spawn(|term| async move { term.visibility.run(&term.daemon.health).await });
        term.spawn(|term| async move { term.sweeper.run(&term).await });
        term.spawn(|term| async move { term.failures.run(&term.daemon).await });
        term.spawn(|term| async move { term.filler.run(&term).await });
        term.spawn(|term| async move { term.daemon.recover_permits().await });
        term.spawn(|term| async move { term.overflow.run(&term).await });
        term.spawn(|term| async move { term.repairs.run(&term).await });
        if let Some(every) = daemon.config.audit {
            term.spawn(|term| async move { auditor::run(&term, every).await });
        }
        term
    }

    /// Starts a task that ends with the term.
    pub fn spawn<F>(self: &Arc<Self>, task: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut tasks = self.tasks.lock();
        while tasks.try_join_next().is_some() {}
        tasks.spawn(task(self.clone()));
    }

    pub fn progress(&self) -> Progress {
        Progress {
            checkpoint: (*self.ledger.settled()).clone(),
            history: self.daemon.history.lock().clone(),
            feed: self.fed.as_ref().map(|fed| fed.borrow().clone()),
        }
    }

    async fn follow_and_drain(self: &Arc<Self>) {
        let drained = async {
            live::follow(self).await;
            self.daemon.health.set_role(Role::Stopping);
            while !self.ledger.is_idle() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        let fed = async {
            if let Some((feed, fed)) = self.daemon.feed.as_ref().zip(self.fed.clone()) {
                feed.run(fed, self.daemon.stop.clone()).await;
            }
        };
        let too_long = async {
            self.daemon.stop.cancelled().await;
            sleep(DRAIN).await;
        };
        tokio::select! {
            _ = futures_util::future::join(drained, fed) => {}
            () = too_long => warn!("work is left for the next start"),
        }
    }

    async fn keep_saving(&self, saved: &mut Saved, markers: &mut Markers) {
        let Daemon { health, store, .. } = &*self.daemon;
        markers.check(self).await;
        loop {
            health.set_position(saved.progress.checkpoint.position.to_string());
            sleep(SAVE_EVERY).await;
            let (progress, passed) = (self.progress(), self.ledger.settled().made());
            // First, since a marker that is behind the saved position costs the next start a replay.
            markers.check(self).await;
            let rules = self.daemon.rules();
            if progress == saved.progress && *rules.fingerprints() == saved.accepted {
                health.set_position_time(passed);
                continue;
            }
            let next = Saved {
                progress,
                accepted: rules.fingerprints().clone(),
                ..saved.clone()
            };
            match store.save(&next).await {
                Ok(()) => {
                    health.clear("state");
                    health.set_position_time(passed);
                    *saved = next;
                }
                Err(error) => health.warning("state", error),
            }
        }
    }
}
