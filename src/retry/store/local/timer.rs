//! Hands out the local store's messages as they fall due.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::{Local, now};
use crate::retry::store::{Deliveries, Delivery};

/// Another process's letters and a change of the clock are noticed within this time.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// The message that falls due next: its id, the milliseconds left, and its body if none are.
const NEXT: &str = "SELECT id, due - ?1, CASE WHEN due <= ?1 THEN CAST(body AS BLOB) END
    FROM letters WHERE due IS NOT NULL AND id NOT IN (SELECT value FROM json_each(?2))
    ORDER BY due LIMIT 1";

pub struct Timer {
    local: Local,
    /// Messages that are being worked on. Only memory knows, so that a crash frees them.
    taken: Arc<Mutex<HashSet<i64>>>,
}

impl Timer {
    pub fn new(local: Local) -> Self {
        let taken = Arc::default();
        Self { local, taken }
    }

    pub fn deliveries(self) -> Deliveries {
        let next = |timer: Self| async { Ok(Some((timer.next().await?, timer))) };
        stream::try_unfold(self, next).boxed()
    }

    async fn next(&self) -> Result<Delivery> {
        loop {
            let taken = serde_json::to_string(&*self.taken.lock())?;
            let left = match self.local.database.row(NEXT, (now(), taken)).await? {
                Some((id, _, Some(body))) => return Ok(self.take(id, body)),
                Some((_, millis, None)) => Duration::from_millis(i64::unsigned_abs(millis)),
                None => LONGEST_SLEEP,
            };
            let _ = timeout(left.min(LONGEST_SLEEP), self.local.added.notified()).await;
        }
    }

    fn take(&self, id: i64, body: Vec<u8>) -> Delivery {
        self.taken.lock().insert(id);
        let (local, taken) = (self.local.clone(), self.taken.clone());
        let remove = async move {
            local.remove(id).await?;
            taken.lock().remove(&id);
            Ok(())
        };
        let remove = remove.boxed();
        Delivery { body, remove }
    }
}
