//! Carries out an operation in full: its lock, its query, and what it does in Redis.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::debug;

use super::permit::Permits;
use crate::cache::{self, Cache, Claim, Guard};
use crate::config::Config;
use crate::observe::metrics;
use crate::operation::{Action, Failure, Keys, Operation, Value};
use crate::rules::{Rule, Rules, Work, Write};
use crate::source::{self, Page, Queries};

/// How many locks or queries of one batch are waited for at once.
pub(super) const UNITS_AT_ONCE: usize = 256;
/// The wait for a lock that its rule no longer names.
const FORMER_LOCK_WAIT: Duration = Duration::from_secs(5);

pub struct Worker {
    pub cache: Arc<Cache>,
    pub queries: Queries,
}

/// The rules and the permits that some work is done under.
pub(super) struct Job<'a> {
    pub worker: &'a Worker,
    pub rules: Arc<Rules>,
    /// Without these, every write is a delete.
    pub permits: Option<&'a Permits>,
}

impl Worker {
    pub fn new(cache: Arc<Cache>, config: &Config) -> Self {
        Self {
            cache,
            queries: Queries::new(config.mysql.clone()),
        }
    }

    /// Carries out safe forms, as a retry does, and returns what failed again.
    pub async fn repeat(&self, operations: &[Operation], rules: Arc<Rules>) -> Vec<Failure> {
        let operations = operations.iter().cloned().map(Arc::new).collect();
        Job {
            worker: self,
            rules,
            permits: None,
        }
        .perform(operations)
        .await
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
        let Some(locks) = unit
            .locks
            .as_ref()
            .filter(|locks| !locks.names.get(0).is_empty())
        else {
            return self.unlocked(unit, None).await;
        };
        let lock = self
            .rules
            .get(&unit.rule)
            .and_then(|rule| rule.lock.as_ref());
        let (wait, began) = (
            lock.map_or(FORMER_LOCK_WAIT, |lock| lock.wait),
            Instant::now(),
        );
        let held = self
            .worker
            .cache
            .lock(unit.redis_db, locks.names.get(0), locks.kind, wait)
            .await;
        metrics::lock_wait_seconds(&unit.rule).record(began.elapsed());
        match held {
            Ok(held) => {
                let failures = self.unlocked(unit, Some(&held)).await;
                // If this fails, the lease ends by itself.
                let _ = held.release().await;
                failures
            }
            Err(error) => {
                let refused = matches!(error, cache::Error::Refused(_));
                metrics::lock_timeouts(&unit.rule).increment(u64::from(began.elapsed() >= wait));
                vec![Failure {
                    refused,
                    ..self.give_up(&unit, error.to_string()).await
                }]
            }
        }
    }

    /// Deletes the keys anyway, and leaves the operation to a retry.
    pub async fn give_up(&self, operation: &Arc<Operation>, error: String) -> Failure {
        debug!(rule = &*operation.rule, "{error}");
        let safe = operation.safe();
        if !matches!(safe.action, Action::QueryKeys { .. }) {
            self.worker.cache.apply(&[&*safe]).await;
        }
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

    /// The Redis part. A write that may not land, or does not, becomes a delete.
    async fn apply(&self, operations: Vec<Arc<Operation>>, lock: Option<Claim>) -> Vec<Failure> {
        let (mut writes, mut deletes, mut until) = (Vec::new(), Vec::new(), None);
        for operation in operations {
            match self
                .writing(&operation)
                .and_then(|_| self.permits?.deadline(&operation))
            {
                Some(deadline) => {
                    until = until.into_iter().chain([deadline]).min();
                    writes.push(operation);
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
        };
        let write = async {
            let failures = cache.apply_guarded(&writes, Some(&guard)).await;
            failures.iter().for_each(|failure| {
                debug!(
                    rule = &*failure.operation.rule,
                    "not written: {}", failure.error
                )
            });
            cache
                .apply(&Vec::from_iter(
                    failures.into_iter().map(|failure| failure.operation),
                ))
                .await
        };
        let (a, b) = join(cache.apply(&deletes), write).await;
        [a, b].concat()
    }

    /// The rule of a write, unless it has been edited since.
    fn writing(&self, operation: &Operation) -> Option<(&Rule, &Write)> {
        let Action::Write { storage, .. } = &operation.action else {
            return None;
        };
        let rule = self.rules.get(&operation.rule)?;
        Some((
            &**rule,
            rule.work
                .write()
                .filter(|write| write.storage == *storage)?,
        ))
    }

    /// The same write with the answers to its queries in their place.
    async fn refreshed(&self, unit: &Arc<Operation>) -> Result<Arc<Operation>, String> {
        let refresh = self
            .writing(unit)
            .and_then(|(rule, write)| Some((rule, write, rule.work.query()?)));
        let (
            Some((rule, write, query)),
            Action::Write {
                keys,
                values,
                storage,
            },
        ) = (refresh, &unit.action)
        else {
            return Ok(unit.safe());
        };
        let answer = |index| async move {
            let Value::Query(parameters) = Value::read(values.get(index)) else {
                return Ok(values.get(index).to_vec());
            };
            let key = keys.get(index);
            if storage.only_if_cached
                && !self
                    .worker
                    .cache
                    .exists(unit.redis_db, key)
                    .await
                    .unwrap_or(true)
            {
                return Ok(Vec::new());
            }
            let arguments = query.arguments(parameters)?;
            write.value_of(&counted(rule, self.worker.queries.fetch(&query.sql, &arguments)).await?)
        };
        let values: Vec<_> = stream::iter(0..keys.len())
            .map(answer)
            .buffered(16)
            .try_collect()
            .await?;
        let values = Keys::from_iter(values);
        let action = Action::Write {
            keys: keys.clone(),
            values,
            storage: storage.clone(),
        };
        Ok(Arc::new(Operation {
            locks: unit.locks.clone(),
            sequence: unit.sequence,
            ..unit.with(action)
        }))
    }

    /// Deletes the keys that the query names as they arrive, and returns those that failed.
    async fn query_keys(
        &self,
        unit: &Operation,
        parameters: &[u8],
    ) -> Result<Vec<Failure>, String> {
        // After a reload, these parameters may be those of an earlier version of the rule.
        let fitting = self
            .rules
            .versions(&unit.rule)
            .find_map(|rule| match &rule.work {
                Work::QueryKeys(query) => Some((rule, query, query.arguments(parameters).ok()?)),
                _ => None,
            });
        let (rule, query, arguments) = fitting.ok_or("the rule no longer has this keys_query")?;
        let failures = Mutex::new(Vec::new());
        let delete = |page: Page| {
            let (deletes, failures) = (rule.deletes_of(&page), &failures);
            async move {
                let deletes = deletes.map_err(source::Error::Unfit)?;
                let failed = self
                    .perform(deletes.into_iter().map(Arc::new).collect())
                    .await;
                // With Redis away the whole query is retried, rather than its result kept.
                match failed.iter().find(|failure| !failure.refused) {
                    Some(away) => Err(source::Error::Away(away.error.clone())),
                    None => {
                        failures.lock().extend(failed);
                        Ok(())
                    }
                }
            }
        };
        counted(
            rule,
            self.worker.queries.stream(&query.sql, &arguments, delete),
        )
        .await?;
        Ok(failures.into_inner())
    }
}

async fn counted<T>(
    rule: &Rule,
    query: impl Future<Output = Result<T, source::Error>>,
) -> Result<T, String> {
    let result = query.await;
    metrics::queries(&rule.name, if result.is_ok() { "done" } else { "failed" }).increment(1);
    result.map_err(|error| format!("the query failed: {error}"))
}
