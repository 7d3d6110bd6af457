//! Carries out an operation in full: its lock, its query, and what it does in Redis.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join};
use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};
use tracing::debug;

use super::executor::Executor;
use super::ledger::Hold;
use super::semaphores::Semaphores;
use super::turns::Turns;
use crate::cache::{self, Bloom, Cache, Claim, Guard, Mode};
use crate::config::Config;
use crate::observe::metrics;
use crate::operation::{Action, Failure, Locks, Operation};
use crate::rules::{HiddenKeys, Rule, Rules, Write};
use crate::source::Queries;

/// How many locks or queries of one batch are waited for at once.
pub(super) const UNITS_AT_ONCE: usize = 256;
/// The wait for a lock that its rule no longer names.
const FORMER_LOCK_WAIT: Duration = Duration::from_secs(5);

pub struct Worker {
    pub cache: Arc<Cache>,
    pub queries: Queries,
    pub semaphores: Semaphores,
    /// For the locks and queries of all retries together, which would else crowd out the rest.
    retry_room: Semaphore,
    turns: Turns,
    /// By rule, keys from `keys_query` that a sweep would not recognise, until the leader takes them.
    pub(super) hidden: Mutex<HashMap<Arc<str>, HiddenKeys>>,
}

/// The rules that some work is done under.
pub(super) struct Job<'a> {
    pub worker: &'a Worker,
    pub rules: Arc<Rules>,
    /// Only work from the leader's stream has these. Without them, every write is a delete.
    pub stream: Option<(&'a Executor, &'a Hold)>,
}

impl Worker {
    pub fn new(cache: Arc<Cache>, config: &Config) -> Self {
        Self::holding_as(config.name.clone(), cache, config)
    }

    /// A command's worker, whose permits of semaphores are told from the daemon's.
    pub fn beside_daemon(cache: Arc<Cache>, config: &Config, command: &str) -> Self {
        Self::holding_as(format!("{}:{command}", config.name), cache, config)
    }

    fn holding_as(holder: String, cache: Arc<Cache>, config: &Config) -> Self {
        Self {
            semaphores: Semaphores::new(cache.clone(), config, holder),
            turns: Turns::default(),
            hidden: Mutex::default(),
            retry_room: Semaphore::new(2 * UNITS_AT_ONCE),
            cache,
            queries: Queries::new(config.mysql.clone()),
        }
    }

    fn job(&self, rules: Arc<Rules>) -> Job<'_> {
        Job {
            worker: self,
            rules,
            stream: None,
        }
    }

    /// These writes with the answers to their queries in their place.
    pub async fn answer(
        &self,
        writes: Vec<Operation>,
        rules: Arc<Rules>,
    ) -> Result<Vec<Arc<Operation>>, String> {
        let (job, mut answered) = (self.job(rules), Vec::new());
        for write in writes.into_iter().map(Arc::new) {
            answered.push(if write.has_queries() {
                job.refreshed(&write).await?
            } else {
                write
            });
        }
        Ok(answered)
    }

    /// Carries out safe forms, as a retry does, and returns what failed again.
    pub async fn repeat(&self, operations: &[Operation], rules: Arc<Rules>) -> Vec<Failure> {
        let slow = operations.iter().filter(|it| it.is_slow());
        let units = slow
            .map(|it| it.keys().len())
            .sum::<usize>()
            .min(UNITS_AT_ONCE);
        let _room = self.retry_room.acquire_many(units as u32).await;
        let operations = operations.iter().cloned().map(Arc::new).collect();
        self.job(rules).perform(operations).await
    }
}

impl Job<'_> {
    /// Returns what failed, in its safe form.
    pub fn perform(&self, operations: Vec<Arc<Operation>>) -> BoxFuture<'_, Vec<Failure>> {
        let (slow, quick): (Vec<_>, Vec<_>) = operations.into_iter().partition(|it| it.is_slow());
        if slow.is_empty() {
            return self.apply(quick, None).boxed();
        }
        let units: Box<dyn Iterator<Item = _> + Send> =
            Box::new(slow.into_iter().flat_map(Operation::units));
        let slow = stream::iter(units)
            .map(move |unit| self.unit(unit))
            .buffer_unordered(UNITS_AT_ONCE);
        join(self.apply(quick, None), slow.concat())
            .map(|(a, b)| [a, b].concat())
            .boxed()
    }

    /// One of [`Operation::units`].
    pub async fn unit(&self, unit: Arc<Operation>) -> Vec<Failure> {
        let named = |locks: &&Locks| !locks.names.get(0).is_empty();
        let Some(Locks { kind, names }) = unit.locks.as_ref().filter(named) else {
            return self.unlocked(unit, None).await;
        };
        let lock = self.rules.get(&unit.rule).and_then(|it| it.lock.as_ref());
        let wait = lock.map_or(FORMER_LOCK_WAIT, |lock| lock.wait);
        let (cache, began) = (&self.worker.cache, Instant::now());
        let (db, name) = (unit.redis_db, names.get(0));
        let turn = timeout(wait, self.worker.turns.wait(db, name)).await;
        let left = wait.saturating_sub(Duration::from_millis(began.elapsed().as_millis() as u64));
        let held = match &turn {
            Ok(_) => cache.lock(db, name, *kind, left).await,
            Err(_) => Err(cache::Error::Refused(format!(
                "earlier changes have held the lock \"{}\", or waited for it, for over {wait:?}",
                name.escape_ascii()
            ))),
        };
        metrics::lock_wait_seconds(&unit.rule).record(began.elapsed());
        match held {
            Ok(held) => {
                let rule = unit.rule.clone();
                let failures = self.unlocked(unit, Some(&held)).await;
                if let Err(error) = held.release().await {
                    debug!(rule = &*rule, "a lock is left to expire: {error}");
                }
                failures
            }
            Err(error) => {
                metrics::lock_timeouts(&unit.rule).increment(u64::from(began.elapsed() >= wait));
                vec![Failure {
                    refused: error.is_refusal(),
                    ..self.give_up(&unit, error.to_string()).await
                }]
            }
        }
    }

    /// Deletes the keys anyway, and leaves the operation to a retry.
    pub async fn give_up(&self, operation: &Arc<Operation>, error: String) -> Failure {
        debug!(rule = &*operation.rule, "{error}");
        let safe = operation.safe();
        self.apply(vec![safe.clone()], None).await;
        Failure {
            operation: Arc::unwrap_or_clone(safe),
            error,
            refused: true,
        }
    }

    async fn unlocked(&self, mut unit: Arc<Operation>, held: Option<&cache::Held>) -> Vec<Failure> {
        let answered = match &unit.action {
            Action::QueryKeys { parameters } => {
                match self.query_keys(&unit, parameters.get(0)).await {
                    Ok(failures) => return failures,
                    Err(error) => Err(error),
                }
            }
            _ if unit.has_queries() => self.refreshed(&unit).await.map(|done| unit = done),
            _ => Ok(()),
        };
        match answered {
            Ok(()) => self.apply(vec![unit], held.map(cache::Held::claim)).await,
            Err(error) => vec![self.give_up(&unit, error).await],
        }
    }

    /// The Redis part. Keys are broadcast even if they have failed, which does no harm.
    async fn apply(&self, operations: Vec<Arc<Operation>>, lock: Option<Claim>) -> Vec<Failure> {
        let mut failures = self.change(&operations, lock).await;
        for operation in operations {
            if let Err(error) = self.add_and_broadcast(&operation).await {
                failures.push(error.failure(Arc::unwrap_or_clone(operation)));
            }
        }
        failures
    }

    async fn add_and_broadcast(&self, operation: &Operation) -> Result<(), cache::Error> {
        let cache = &self.worker.cache;
        if let Action::Add { filter, values } = &operation.action {
            // One that is absent will be created and filled, with these values too.
            if let Some(bloom) = Bloom::open(cache, operation.redis_db, filter.as_bytes()).await? {
                bloom.add(&Vec::from_iter(values.iter())).await?;
                metrics::keys_written(&operation.rule).increment(values.len() as u64);
            }
            metrics::operations(&operation.rule).increment(values.len() as u64);
        }
        let rule = self.rules.get(&operation.rule);
        match rule.and_then(|rule| rule.broadcast.as_ref()) {
            Some(channel) if operation.action.names_keys() => {
                cache.broadcast(channel, operation).await
            }
            _ => Ok(()),
        }
    }

    /// Deletes and writes. A write that may not land, or does not, becomes a delete.
    async fn change(&self, operations: &[Arc<Operation>], lock: Option<Claim>) -> Vec<Failure> {
        let (mut writes, mut deletes, mut until) = (Vec::new(), Vec::new(), None);
        for operation in operations {
            if let (Some((executor, hold)), None) = (self.stream, operation.sequence) {
                executor.newest.lock().disturb(operation, hold);
            }
            let stream = self.writing(operation).and(self.stream);
            match stream.and_then(|(executor, _)| executor.gate.deadline(operation)) {
                Some(deadline) => {
                    until = until.into_iter().chain([deadline]).min();
                    writes.push(&**operation);
                }
                None => deletes.push(operation.safe()),
            }
        }
        let cache = &self.worker.cache;
        let Some(until) = until else {
            return cache.apply(&deletes).await;
        };
        let guard = Guard {
            until: lock.as_ref().map_or(until, |lock| lock.until.min(until)),
            lock,
            mode: Mode::Change,
        };
        let write = async {
            let failures = cache.apply_guarded(&writes, Some(&guard)).await;
            let mut deletes = Vec::new();
            for Failure {
                operation, error, ..
            } in failures
            {
                debug!(rule = &*operation.rule, "not written: {error}");
                deletes.push(operation);
            }
            cache.apply(&deletes).await
        };
        let (a, b) = join(cache.apply(&deletes), write).await;
        [a, b].concat()
    }

    /// The rule of a write, unless it has been edited since.
    pub fn writing(&self, operation: &Operation) -> Option<(&Rule, &Write)> {
        let Action::Write { storage, .. } = &operation.action else {
            return None;
        };
        let rule = self.rules.get(&operation.rule)?;
        let write = rule.work.write().filter(|it| it.storage == *storage)?;
        Some((rule, write))
    }
}
