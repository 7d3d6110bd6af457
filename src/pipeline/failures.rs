//! Gets what Redis did not do onto the retry ladder, many keys to a letter.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit};
use tracing::warn;

use super::batch::Batch;
use super::budget::Budget;
use super::ledger::Hold;
use super::term::Term;
use crate::backoff::Backoff;
use crate::operation::Failure;
use crate::retry::Letter;

/// How long failures gather, so that an outage under load makes few letters.
const LINGER: Duration = Duration::from_millis(20);
const LOG_EVERY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Failures {
    waiting: Mutex<Vec<Failed>>,
    arrived: Notify,
    /// When this is used up the reader stops, so memory stays flat with nowhere to put things.
    memory: Budget<{ 4 << 20 }>,
}

struct Failed {
    failures: Vec<Failure>,
    position: String,
    _hold: Hold,
    _room: Option<OwnedSemaphorePermit>,
}

impl Failures {
    pub async fn add(&self, failures: Vec<Failure>, batch: &Batch) {
        let position = batch.reach.to_string();
        let sizes = failures.iter().map(|f| f.operation.size() + f.error.len());
        let room = self
            .memory
            .take(position.len() + sizes.sum::<usize>())
            .await;
        self.waiting.lock().push(Failed {
            failures,
            position,
            _hold: batch.hold.clone(),
            _room: room,
        });
        self.arrived.notify_one();
    }

    pub async fn run(&self, Term { daemon, health, .. }: &Term) {
        let (mut backoff, mut taken) = (Backoff::default(), Vec::new());
        let (mut failures, mut logged) = (Vec::<Failure>::new(), None::<Instant>);
        loop {
            if failures.is_empty() {
                taken.clear();
                backoff.reset();
                health.clear("failed keys");
                self.arrived.notified().await;
                tokio::time::sleep(LINGER).await;
            }
            for mut failed in std::mem::take(&mut *self.waiting.lock()) {
                failures.append(&mut failed.failures);
                taken.push(failed);
            }
            let position = taken.first().map_or("", |failed: &Failed| &failed.position);
            if let Some(Failure {
                operation, error, ..
            }) = failures.iter().find(|it| it.refused)
                && logged.is_none_or(|at| at.elapsed() > LOG_EVERY)
            {
                warn!(
                    rule = &*operation.rule,
                    "keys have failed, and will be retried: {error}"
                );
                logged = Some(Instant::now());
            }
            let letters = Letter::pack(&failures, position);
            failures.clear();
            if let Err(error) = daemon.ladder.submit(&letters).await {
                health.problem(
                    "failed keys",
                    format!("they cannot be queued, so the position holds: {error:#}"),
                );
                backoff.wait().await;
                // Whichever comes back first, Redis or the queue, ends this.
                let operations: Vec<_> = letters.into_iter().flat_map(|l| l.operations).collect();
                failures = daemon.worker.repeat(&operations, daemon.rules()).await;
            }
        }
    }
}
