//! Sends batches to Redis while the reader goes on, up to a bound on what is in flight.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::ledger::Hold;
use super::newest::Newest;
use super::permit::Permits;
use super::term::Term;
use super::worker::{Job, UNITS_AT_ONCE};
use crate::observe::metrics;
use crate::operation::{Failure, Operation};
use crate::source::Position;

/// How long keys rest after a query or a locked write, so that a burst of changes makes few of
/// those, and the jobs that follow start together.
const REST: Duration = Duration::from_millis(100);
const SLOW_TASK_BYTES: usize = 4096;

/// Operations that were read together.
#[derive(Clone)]
pub(super) struct Batch {
    pub operations: Vec<Arc<Operation>>,
    /// Covers the changes that they come from.
    pub reach: Position,
    pub hold: Hold,
    /// When the last of those was committed, until that has been measured against.
    pub committed: Option<SystemTime>,
}

impl Batch {
    /// Turns its writes into deletes.
    pub fn make_safe(&mut self) {
        self.operations.iter_mut().for_each(|it| *it = it.safe());
    }

    /// The same batch with other operations.
    pub fn with(&self, operations: Vec<Arc<Operation>>) -> Self {
        Self {
            operations,
            reach: self.reach.clone(),
            hold: self.hold.clone(),
            committed: self.committed,
        }
    }

    /// About how much memory it takes, the task or the queue entry that carries it included.
    pub fn size(&self) -> usize {
        512 + self.reach.size() + self.operations.iter().map(|it| it.size()).sum::<usize>()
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
    /// For work that waits for locks or queries. Nothing else waits for it.
    slow: Budget<{ 16 << 20 }>,
    /// Finished jobs whose keys are resting.
    resting: Mutex<Option<Batch>>,
    pub newest: Mutex<Newest>,
    pub permits: Permits,
}

impl Term {
    /// Makes one pass for a batch. It returns when the batch is on its way, not when it is done.
    pub async fn submit(self: &Arc<Self>, mut batch: Batch) {
        self.filler.request(&mut batch);
        for sweep in self.sweeper.request(&mut batch) {
            self.executor.permits.sweeping(&sweep);
        }
        if batch.operations.is_empty() {
            return;
        }
        let room = self.executor.in_flight.take(batch.size()).await;
        let in_order = |operation: Arc<Operation>| match operation.sequence {
            Some(_) => self.executor.newest.lock().offer(&operation, &batch.hold),
            None => vec![operation],
        };
        batch.operations = std::mem::take(&mut batch.operations)
            .into_iter()
            .flat_map(in_order)
            .collect();
        self.start(batch, room);
    }

    fn start(self: &Arc<Self>, mut batch: Batch, mut room: Option<OwnedSemaphorePermit>) {
        let slow: Vec<_> = batch.operations.extract_if(.., |it| it.is_slow()).collect();
        if !slow.is_empty() {
            let slow = batch.with(slow);
            match self.executor.slow.try_take(slow.size() + SLOW_TASK_BYTES) {
                Some(own) => self.spawn(|term| term.run_slow(slow, own)),
                None => {
                    let room = room.take();
                    self.spawn(|term| term.shed(slow, room));
                }
            }
        }
        if !batch.operations.is_empty() {
            self.spawn(|term| async move {
                let failures = term.job().perform(batch.operations.clone()).await;
                term.conclude(batch, failures).await;
                drop(room);
            });
        }
    }

    async fn run_slow(self: Arc<Self>, batch: Batch, _room: OwnedSemaphorePermit) {
        let units: Box<dyn Iterator<Item = _> + Send> = Box::new(
            batch
                .operations
                .clone()
                .into_iter()
                .flat_map(Operation::units),
        );
        let (term, batch) = (&self, &batch);
        let run = |unit: Arc<Operation>| async move {
            let failures = term.job().unit(unit.clone()).await;
            term.conclude(batch.with(vec![unit]), failures).await;
        };
        stream::iter(units)
            .for_each_concurrent(UNITS_AT_ONCE, run)
            .await;
    }

    async fn shed(self: Arc<Self>, batch: Batch, _room: Option<OwnedSemaphorePermit>) {
        let mut failures = Vec::new();
        for operation in &batch.operations {
            let why = "too much work is waiting for locks and queries".into();
            failures.push(self.job().give_up(operation, why).await);
        }
        self.conclude(batch, failures).await;
    }

    fn job(&self) -> Job<'_> {
        Job {
            worker: &self.daemon.worker,
            rules: self.daemon.rules(),
            permits: Some(&self.executor.permits),
        }
    }

    /// Hands on what failed, and starts the jobs that were waiting for these keys.
    async fn conclude(self: &Arc<Self>, batch: Batch, failures: Vec<Failure>) {
        if !failures.is_empty() {
            self.failures.add(failures, &batch).await;
        } else if let Some(committed) = batch.committed {
            metrics::invalidation_seconds().record(committed.elapsed().unwrap_or_default());
        }
        if !(batch.operations.iter()).any(|it| it.sequence.is_some() && it.is_slow()) {
            return self.follow_up(batch);
        }
        let mut resting = self.executor.resting.lock();
        match &mut *resting {
            Some(earlier) => earlier.operations.extend(batch.operations),
            None => {
                *resting = Some(batch);
                self.spawn(|term| async move {
                    tokio::time::sleep(REST).await;
                    let rested = term.executor.resting.lock().take();
                    rested.into_iter().for_each(|batch| term.follow_up(batch));
                });
            }
        }
    }

    fn follow_up(self: &Arc<Self>, batch: Batch) {
        let next = self.executor.newest.lock().finish(&batch.operations);
        if let Some((operations, hold)) = next {
            self.start(
                Batch {
                    operations,
                    hold,
                    committed: None,
                    ..batch
                },
                None,
            );
        }
    }
}
