//! Sends batches to Redis while the reader goes on, up to a bound on what is in flight.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::ledger::Hold;
use super::term::Term;
use crate::observe::metrics;
use crate::operation::Operation;
use crate::source::Position;

/// Operations that were read together.
#[derive(Clone)]
pub(super) struct Batch {
    pub operations: Vec<Operation>,
    /// Covers the changes that they come from.
    pub reach: Position,
    pub hold: Hold,
    /// When the last of those was committed, until that has been measured against.
    pub committed: Option<SystemTime>,
}

impl Batch {
    /// About how much memory it takes, the task or the queue entry that carries it included.
    pub fn size(&self) -> usize {
        512 + self.operations.iter().map(Operation::size).sum::<usize>()
    }
}

/// A bound on memory, which makes those wait who would pass it.
pub(super) struct Budget<const BYTES: usize>(Arc<Semaphore>);

impl<const BYTES: usize> Default for Budget<BYTES> {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BYTES)))
    }
}

impl<const BYTES: usize> Budget<BYTES> {
    pub async fn take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.0
            .clone()
            .acquire_many_owned(bytes.min(BYTES) as u32)
            .await
            .ok()
    }

    pub fn try_take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.0
            .clone()
            .try_acquire_many_owned(bytes.min(BYTES) as u32)
            .ok()
    }

    pub fn taken(&self) -> usize {
        BYTES - self.0.available_permits()
    }
}

#[derive(Default)]
pub(super) struct Executor {
    in_flight: Budget<{ 2 << 20 }>,
}

impl Term {
    /// Makes one pass for a batch. It returns when the batch is on its way, not when it is done.
    pub async fn submit(self: &Arc<Self>, mut batch: Batch) {
        self.sweeper.request(&mut batch);
        if batch.operations.is_empty() {
            return;
        }
        let room = self.executor.in_flight.take(batch.size()).await;
        self.spawn(|term| async move {
            let failures = term.daemon.cache.apply(&batch.operations).await;
            if !failures.is_empty() {
                term.failures.add(failures, batch).await;
            } else if let Some(committed) = batch.committed {
                metrics::invalidation_seconds().record(committed.elapsed().unwrap_or_default());
            }
            drop(room);
        });
    }
}
