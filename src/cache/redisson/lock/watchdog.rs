//! Renews the locks that are held long. Most are gone within a millisecond, and cost it one entry
//! in a list.

use std::mem;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use super::Ownership;

/// A lock is first renewed after one or two of these, and then after each.
const ROUND: Duration = Duration::from_millis(750);

/// The locks taken in this round, or `None` while no task is making the rounds.
type Fresh = Mutex<Option<Vec<Weak<Ownership>>>>;

#[derive(Default)]
pub struct Watchdog(Arc<Fresh>);

impl Watchdog {
    pub(super) fn watch(&self, lock: &Arc<Ownership>) {
        let mut fresh = self.0.lock();
        let fresh = fresh.get_or_insert_with(|| {
            tokio::spawn(make_rounds(self.0.clone()));
            Vec::new()
        });
        fresh.push(Arc::downgrade(lock));
    }
}

async fn make_rounds(fresh: Arc<Fresh>) {
    while let Some(held) = next_round(&fresh) {
        sleep(ROUND).await;
        for lock in held.into_iter().filter(|lock| lock.strong_count() > 0) {
            tokio::spawn(keep(lock));
        }
    }
}

fn next_round(fresh: &Fresh) -> Option<Vec<Weak<Ownership>>> {
    let mut fresh = fresh.lock();
    fresh.take_if(|held| held.is_empty());
    fresh.as_mut().map(mem::take)
}

/// Goes on after an error, since Redis may be back before the lease ends.
async fn keep(lock: Weak<Ownership>) {
    while let Some(lock) = lock.upgrade() {
        if let Ok(false) = lock.renew().await {
            return;
        }
        drop(lock);
        sleep(ROUND).await;
    }
}
