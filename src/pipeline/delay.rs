//! When each batch goes to Redis: at once, and again when its delay has passed since it became
//! readable everywhere.
//!
//! Batches of one timing wait in one queue. Each change has its own second pass, so a key gets
//! one after its last change, and no later change can put an earlier one off.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::executor::{Batch, Budget};
use super::term::Term;
use crate::observe::metrics;

/// How long a rule without double delete waits for its change to be readable before it deletes
/// twice after all.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Timing {
    /// There is a first pass that waits for nothing.
    twice: bool,
    delay: Duration,
}

struct Waiting {
    batch: Batch,
    since: Instant,
    _room: OwnedSemaphorePermit,
}

#[derive(Default)]
pub(super) struct Delays {
    lanes: Mutex<HashMap<Timing, UnboundedSender<Waiting>>>,
    memory: Budget<{ 32 << 20 }>,
}

impl Term {
    pub async fn dispatch(self: &Arc<Self>, mut batch: Batch) {
        let config = &self.daemon.config;
        let mut timings = BTreeMap::<_, Vec<_>>::new();
        for operation in std::mem::take(&mut batch.operations) {
            let second = config
                .rules
                .get(&operation.rule)
                .and_then(|rule| rule.double_delete);
            let timing = Timing {
                twice: second.is_some(),
                delay: second.unwrap_or_default() + config.mysql.replica_lag,
            };
            timings.entry(timing).or_default().push(operation);
        }
        let readable = self.visibility.since(&batch.reach);
        for (timing, operations) in timings {
            let batch = Batch {
                operations,
                ..batch.clone()
            };
            if readable.is_some_and(|since| since.elapsed() >= timing.delay) {
                // In a backlog the delay has long passed, and one pass is both.
                self.submit(batch).await;
            } else {
                self.schedule(batch, timing).await;
            }
        }
    }

    async fn schedule(self: &Arc<Self>, mut batch: Batch, timing: Timing) {
        self.visibility.want(&batch.reach);
        let Some(room) = self.delays.memory.try_take(batch.size()) else {
            self.overflow
                .request(batch.hold.clone(), &batch.reach, Some(timing.delay));
            return self.submit(batch).await;
        };
        if timing.twice {
            self.submit(batch.clone()).await;
            batch.committed = None;
        } else {
            self.visibility.hurry();
        }
        self.enqueue(
            timing,
            Waiting {
                batch,
                since: Instant::now(),
                _room: room,
            },
        );
    }

    fn enqueue(self: &Arc<Self>, timing: Timing, waiting: Waiting) {
        let mut lanes = self.delays.lanes.lock();
        let lane = lanes.entry(timing).or_insert_with(|| {
            let (lane, queue) = unbounded_channel();
            self.spawn(|term| term.run_lane(timing, queue));
            lane
        });
        // The lane is closed only when the term has ended.
        let _ = lane.send(waiting);
        self.measure_delayed();
    }

    fn measure_delayed(&self) {
        metrics::delayed_bytes().set(self.delays.memory.taken() as f64);
    }

    async fn run_lane(self: Arc<Self>, timing: Timing, mut queue: UnboundedReceiver<Waiting>) {
        while let Some(waiting) = queue.recv().await {
            let readable = self.visibility.wait(&waiting.batch.reach);
            let readable = match timing.twice {
                true => Ok(readable.await),
                false => timeout_at(waiting.since + PATIENCE, readable).await,
            };
            let Ok(readable) = readable else {
                self.submit(waiting.batch.clone()).await;
                self.enqueue(
                    Timing {
                        twice: true,
                        ..timing
                    },
                    waiting,
                );
                continue;
            };
            if readable.elapsed() < timing.delay {
                sleep_until(readable + timing.delay).await;
            }
            self.submit(waiting.batch).await;
            drop(waiting._room);
            self.measure_delayed();
        }
    }
}
