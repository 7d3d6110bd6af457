//! Sends batches to Redis while the reader goes on, up to a bound on what is in flight.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::batch::Batch;
use super::budget::Budget;
use super::gate::WriteGate;
use super::newest::Newest;
use super::term::Term;
use super::worker::{Job, UNITS_AT_ONCE};
use crate::observe::{Unfinished, metrics};
use crate::operation::{Failure, Operation};

/// How long keys rest after a query or a locked write, so that a burst of changes makes few of
/// those, and the jobs that follow start together.
const REST: Duration = Duration::from_millis(100);
/// About what it takes to wait for one lock or query.
const UNIT_BYTES: usize = 8 << 10;

#[derive(Default)]
pub(super) struct Executor {
    in_flight: Budget<{ 1 << 20 }>,
    /// For work that waits for locks or queries. Nothing else waits for it.
    slow: Budget<{ 16 << 20 }>,
    /// Each such batch can wait for one thing at a time. For more it needs room here.
    units: Budget<{ 4 << 20 }>,
    /// Finished jobs whose keys are resting.
    resting: Mutex<Option<Batch>>,
    pub newest: Mutex<Newest>,
    pub gate: WriteGate,
}

impl Term {
    /// Makes one pass for a batch. It returns when the batch is on its way, not when it is done.
    pub async fn submit(self: &Arc<Self>, mut batch: Batch) {
        self.filler.request(&mut batch, &self.health.lag);
        for sweep in self.sweeper.request(&mut batch, &self.health.lag) {
            self.executor.gate.sweeping(&sweep);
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
            match self.executor.slow.try_take(slow.size() + UNIT_BYTES) {
                Some(own) => {
                    let lag = self.health.lag.begin("locks and queries");
                    self.spawn(|term| term.run_slow(slow, (own, lag)));
                }
                None => {
                    let room = room.take();
                    self.spawn(|term| term.shed(slow, room));
                }
            }
        }
        if !batch.operations.is_empty() {
            let lag = self.health.lag.begin("deletes and writes");
            self.spawn(|term| async move {
                let failures = term.job(&batch).perform(batch.operations.clone()).await;
                term.conclude(batch, failures).await;
                drop((room, lag));
            });
        }
    }

    async fn run_slow(self: Arc<Self>, batch: Batch, _room: (OwnedSemaphorePermit, Unfinished)) {
        let (term, batch, own) = (&self, &batch, &Arc::new(Semaphore::new(1)));
        let units = batch
            .operations
            .clone()
            .into_iter()
            .flat_map(Operation::units);
        let admit = |unit| async move {
            tokio::select! {
                room = own.clone().acquire_owned() => (unit, room.ok()),
                room = term.executor.units.take(UNIT_BYTES) => (unit, room),
            }
        };
        let run = |(unit, room): (Arc<Operation>, _)| async move {
            let failures = term.job(batch).unit(unit.clone()).await;
            term.conclude(batch.with(vec![unit]), failures).await;
            drop(room);
        };
        let admitted = stream::iter(units).then(admit).boxed();
        admitted.for_each_concurrent(UNITS_AT_ONCE, run).await;
    }

    async fn shed(self: Arc<Self>, batch: Batch, _room: Option<OwnedSemaphorePermit>) {
        let mut failures = Vec::new();
        for operation in &batch.operations {
            let why = "too much work is waiting for locks and queries".into();
            failures.push(self.job(&batch).give_up(operation, why).await);
        }
        self.conclude(batch, failures).await;
    }

    fn job<'a>(&'a self, batch: &'a Batch) -> Job<'a> {
        Job {
            worker: &self.daemon.worker,
            rules: self.daemon.rules(),
            stream: Some((&self.executor, &batch.hold)),
        }
    }

    /// Hands on what failed, and starts the jobs that were waiting for these keys.
    async fn conclude(self: &Arc<Self>, batch: Batch, failures: Vec<Failure>) {
        if !failures.is_empty() {
            self.failures.add(failures, &batch).await;
        } else if let Some(committed) = batch.committed {
            metrics::invalidation_seconds().record(committed.elapsed().unwrap_or_default());
        }
        if !batch.ordered().any(|it| it.is_slow()) {
            return self.follow_up(batch);
        }
        self.executor.newest.lock().land(&batch);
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
        let next = self.executor.newest.lock().finish(&batch);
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
