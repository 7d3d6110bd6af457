//! Keeps Bloom filters whole: fills one from its tables when it or its rule is new, when it
//! has been lost, and wherever another rule would be swept.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::info;

use super::batch::Batch;
use super::ledger::Hold;
use super::term::Term;
use super::warm::Warmer;
use crate::cache::BloomState;
use crate::observe::{Lag, Unfinished, metrics};
use crate::operation::Action;
use crate::rules::{BloomFilter, Rule, Work};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const ROWS_PER_SECOND: NonZeroU32 = NonZeroU32::MIN.saturating_add(99_999);

#[derive(Default)]
pub(super) struct Filler {
    /// By rule, the hold and the lag of the earliest request.
    requests: Mutex<HashMap<Arc<str>, (Hold, Unfinished)>>,
    arrived: Notify,
}

impl Filler {
    /// Takes the requests for fills out of a batch.
    pub fn request(&self, batch: &mut Batch, lag: &Lag) {
        for fill in batch
            .operations
            .extract_if(.., |it| it.action == Action::Fill)
        {
            let mut requests = self.requests.lock();
            let (held, since) = requests.remove(&fill.rule).unzip();
            let since = since.unwrap_or_else(|| lag.begin(format!("fill of rule {:?}", fill.rule)));
            requests.insert(fill.rule.clone(), (batch.hold.clone().earlier(held), since));
            self.arrived.notify_one();
        }
    }

    fn put_back(&self, rule: Arc<str>, (hold, since): (Hold, Unfinished)) {
        let mut requests = self.requests.lock();
        let earliest = hold.earlier(requests.remove(&rule).map(|(hold, _)| hold));
        requests.insert(rule, (earliest, since));
    }

    pub async fn run(&self, term: &Term) {
        loop {
            let rules = term.daemon.followed.lock().clone();
            let mut requests = std::mem::take(&mut *self.requests.lock());
            for rule in rules.iter() {
                let Work::Bloom(filter) = &rule.work else {
                    continue;
                };
                let part = format!("filter {:?}", filter.name);
                let request = requests.remove(&rule.name);
                match keep_whole(term, rule, filter, request.is_some()).await {
                    Ok(()) => term.health.clear(&part),
                    Err(error) => {
                        term.health.trouble(&part, error);
                        if let Some(request) = request {
                            self.put_back(rule.name.clone(), request);
                        }
                    }
                }
            }
            drop(requests);
            let _ = tokio::time::timeout(LOOK_EVERY, self.arrived.notified()).await;
        }
    }
}

async fn keep_whole(term: &Term, rule: &Rule, filter: &BloomFilter, asked: bool) -> Result<()> {
    // Not newer rules than the reader's, or a row could slip between the fill and the stream.
    let rules = term.daemon.followed.lock().clone();
    let warmer = Warmer {
        worker: &term.daemon.worker,
        mysql: &term.daemon.config.mysql,
        rules,
        rows_per_second: ROWS_PER_SECOND,
        progress: &|_| {},
    };
    let history = &term.daemon.history;
    let asked = asked || !history.lock().filled.contains(&rule.fingerprint);
    if !asked && warmer.open(rule.redis_db, filter).await?.state().await? == BloomState::Filled {
        return Ok(());
    }
    let caught_up = async {
        let dispatched = term.dispatched.lock().clone();
        term.visibility.wait_on_source(&dispatched).await;
    };
    let filled = warmer.fill(rule.redis_db, filter, caught_up).await?;
    if Arc::ptr_eq(&warmer.rules, &term.daemon.followed.lock()) {
        let fingerprints = filled.iter().map(|rule| rule.fingerprint.clone());
        history.lock().filled.extend(fingerprints);
    }
    info!(rule = &*rule.name, "filled the filter {:?}", filter.name);
    metrics::fills(&rule.name).increment(1);
    Ok(())
}
