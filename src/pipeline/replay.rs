//! Reads a stretch of the log again, beside the live stream. If the log no longer has it, every
//! rule is swept instead.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::batch::Batch;
use super::follower::Follower;
use super::ledger::Hold;
use super::term::Term;
use crate::backoff::Backoff;
use crate::observe::{Unfinished, metrics};
use crate::rules::Rules;
use crate::source::{Error, Position};

pub(super) struct Replays {
    cause: &'static str,
    /// Requests that arrive during a replay are merged into the next.
    pending: Mutex<Option<Stretch>>,
    arrived: Notify,
}

struct Stretch {
    from: Hold,
    to: Position,
    /// Without this the replay is a repair, and makes both passes for every rule.
    second_pass: Option<SecondPass>,
    /// A repair counts as lag from when it is asked for, and a second pass from when it is due.
    lag: Option<Unfinished>,
}

pub(super) struct SecondPass {
    /// From when the stretch is readable.
    pub delay: Duration,
    /// As long as these are in force, the pass is only for the rules of these names.
    pub rules: Arc<Rules>,
    pub names: HashSet<Arc<str>>,
}

impl Replays {
    pub fn new(cause: &'static str) -> Self {
        Self {
            cause,
            pending: Mutex::default(),
            arrived: Notify::new(),
        }
    }

    pub fn request(&self, term: &Term, from: Hold, to: &Position, second_pass: Option<SecondPass>) {
        let mut pending = self.pending.lock();
        let mut stretch = Stretch {
            from,
            to: to.clone(),
            lag: second_pass
                .is_none()
                .then(|| term.health.lag.begin("replay")),
            second_pass,
        };
        if let Some(earlier) = pending.take() {
            stretch.lag = earlier.lag;
            stretch.from = stretch.from.earlier(earlier.from);
            if let Some((mut pass, later)) = earlier.second_pass.zip(stretch.second_pass.take()) {
                pass.delay = pass.delay.max(later.delay);
                pass.names.extend(later.names);
                stretch.second_pass = Some(pass);
            }
            if earlier.to.covers(to) {
                stretch.to = earlier.to;
            }
        }
        *pending = Some(stretch);
        self.arrived.notify_one();
    }

    pub async fn run(&self, term: &Arc<Term>) {
        let part = format!("replay ({})", self.cause);
        loop {
            self.arrived.notified().await;
            let Some(mut stretch) = self.pending.lock().take() else {
                continue;
            };
            if let Some(pass) = &stretch.second_pass {
                sleep_until(term.readable(&stretch.to, Instant::now()).await + pass.delay).await;
                stretch.lag = Some(term.health.lag.begin("replay"));
            }
            let line = format!("replaying from {} to {}", stretch.from.position, stretch.to);
            if let Some(more) = term.health.may_log(&format!("{part} begins"), &line) {
                info!(cause = self.cause, "{line}{more}");
            }
            let mut follower = Follower::new(term, &stretch.from);
            let mut backoff = Backoff::default();
            while let Err(error) = stretch.replay(term, &mut follower).await {
                if let Error::Gap(why) = error {
                    let line = format!("the log cannot be replayed: {why}; sweeping every rule");
                    (term.health.may_log("gap", &line)).inspect(|more| warn!("{line}{more}"));
                    stretch.sweep(term, follower).await;
                    break;
                }
                term.health.warning(&part, error);
                backoff.wait().await;
            }
            term.health.clear(&part);
            metrics::replays(self.cause).increment(1);
        }
    }
}

impl Stretch {
    async fn replay(&self, term: &Arc<Term>, follower: &mut Follower) -> Result<(), Error> {
        let same_history = || self.from.position.era == term.dispatched.lock().era;
        if !same_history() || self.from.position.era != self.to.era {
            return Err(Error::Gap("it does not reach back that far".into()));
        }
        follower.connect().await?;
        while !follower.reader.position().covers(&self.to) {
            if !same_history() {
                return Err(Error::Gap("its history has changed".into()));
            }
            follower.reader.wait().await?;
            let read = follower.read(|_| {}).await;
            self.send(term, follower.take(term, || self.from.clone()))
                .await;
            read?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Sweeps by the layouts of then and by those of now.
    async fn sweep(&self, term: &Arc<Term>, then: Follower) {
        for mut follower in [then, Follower::new(term, &term.ledger.hold())] {
            follower.sweep_all();
            let batch = follower.take(term, || self.from.clone());
            let reach = self.to.clone();
            self.send(term, batch.map(|batch| Batch { reach, ..batch }))
                .await;
        }
    }

    async fn send(&self, term: &Arc<Term>, batch: Option<Batch>) {
        let Some(mut batch) = batch else { return };
        batch.committed = None;
        batch.make_safe();
        let Some(SecondPass { rules, names, .. }) = &self.second_pass else {
            return term.dispatch(batch).await;
        };
        if Arc::ptr_eq(rules, &term.daemon.rules()) {
            batch.operations.retain(|it| names.contains(&it.rule));
        }
        term.submit(batch).await;
    }
}
