//! When a value may be written. Wherever an older value could follow a newer one, the key is
//! deleted instead.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::term::Term;
use crate::backoff::Backoff;
use crate::cache::Lease;
use crate::operation::Operation;
use crate::source::{Position, log_end};

/// How long a write may take to reach Redis.
const WRITE_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct WriteGate(Mutex<State>);

#[derive(Default)]
struct State {
    fence: Fence,
    /// No other daemon can lead before this.
    lease_ends: Option<Instant>,
    /// For each rule, the place in the sequence of its last sweep.
    swept: HashMap<Arc<str>, u64>,
}

/// Which changes are being read for the first time.
#[derive(Default)]
enum Fence {
    /// That is not known yet.
    #[default]
    Closed,
    After(Position),
    Open,
}

impl WriteGate {
    /// Until when this write may land, if it may at all.
    pub fn deadline(&self, write: &Operation) -> Option<Instant> {
        let (state, now) = (self.0.lock(), Instant::now());
        let swept = state.swept.get(&write.rule).copied() > write.sequence;
        let lease_ends = state.lease_ends.filter(|&end| end > now && !swept)?;
        Some(lease_ends.min(now + WRITE_DEADLINE))
    }

    /// Notes that the leader's lock was renewed by a request sent at `asked`.
    pub fn renewed(&self, asked: Instant) {
        self.0.lock().lease_ends = Some(asked + Lease::LENGTH);
    }

    /// Writes from before a sweep must not land behind it.
    pub fn sweeping(&self, sweep: &Operation) {
        if let Some(sequence) = sweep.sequence {
            let mut state = self.0.lock();
            let last = state.swept.entry(sweep.rule.clone()).or_default();
            *last = sequence.max(*last);
        }
    }

    /// Whether the changes after `position` have certainly never been written.
    pub fn is_new(&self, position: &Position) -> bool {
        match &self.0.lock().fence {
            Fence::Closed => false,
            Fence::After(end) if position.era == end.era => position.covers(end),
            // A gap has come since, unless this is a repair from nowhere.
            Fence::After(_) => !position.is_lost(),
            Fence::Open => true,
        }
    }

    /// Notes that the changes up to `end` are being read again.
    pub fn reread(&self, end: Position) {
        match &mut self.0.lock().fence {
            Fence::Closed => {}
            Fence::After(later) if later.covers(&end) => {}
            fence => *fence = Fence::After(end),
        }
    }

    pub fn open(&self) {
        self.0.lock().fence = Fence::Open;
    }

    /// After a crash or a takeover, the last leader may have written any change so far, and may
    /// go on until its lease ends.
    pub async fn open_after_crash(&self, term: &Term) {
        tokio::time::sleep(Lease::LENGTH).await;
        let mut backoff = Backoff::default();
        loop {
            let era = term.dispatched.lock().era;
            if let Ok(end) = log_end(&term.daemon.config.mysql.endpoint, era).await {
                self.0.lock().fence = Fence::After(end);
                return;
            }
            backoff.wait().await;
        }
    }
}
