//! When a value may be written. Wherever an older value could follow a newer one, the key is
//! deleted instead.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::term::Term;
use crate::backoff::Backoff;
use crate::cache::Lease;
use crate::operation::Operation;
use crate::rules::next_sequence;
use crate::source::{Position, log_end};

/// How long a write may take to reach Redis.
const WRITE_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct WriteGate {
    state: Mutex<State>,
    closed: Notify,
}

#[derive(Default)]
struct State {
    fence: Fence,
    /// No other daemon can lead before this.
    lease_ends: Option<Instant>,
    /// For each rule, the place in the sequence of its last sweep.
    swept: HashMap<Arc<str>, u64>,
    /// Writes from before this place in the sequence have become deletes.
    void_before: u64,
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
        let (state, now) = (self.state.lock(), Instant::now());
        let swept = state
            .swept
            .get(&write.rule)
            .copied()
            .max(Some(state.void_before))
            > write.sequence;
        let lease_ends = state.lease_ends.filter(|&end| end > now && !swept)?;
        Some(lease_ends.min(now + WRITE_DEADLINE))
    }

    /// Notes that the leader's lock was had by a request sent at `asked`. If it is new and our last
    /// lease had ended, another daemon may have written in between.
    pub fn renewed(&self, asked: Instant, is_new: bool) {
        let ended = self.state.lock().lease_ends.replace(asked + Lease::LENGTH);
        if is_new && ended.is_none_or(|end| end < Instant::now()) {
            self.close();
        }
    }

    /// Turns every write that has been made so far into a delete.
    pub fn void_writes(&self) {
        self.state.lock().void_before = next_sequence();
    }

    /// The same, and for those that follow until [`Self::keep_opening`] finds it safe.
    pub fn close(&self) {
        self.void_writes();
        self.state.lock().fence = Fence::Closed;
        self.closed.notify_one();
    }

    /// Writes from before a sweep must not land behind it.
    pub fn sweeping(&self, sweep: &Operation) {
        if let Some(sequence) = sweep.sequence {
            let mut state = self.state.lock();
            let last = state.swept.entry(sweep.rule.clone()).or_default();
            *last = sequence.max(*last);
        }
    }

    /// Whether the changes after `position` have certainly never been written.
    pub fn is_new(&self, position: &Position) -> bool {
        match &self.state.lock().fence {
            Fence::Closed => false,
            Fence::After(end) if position.era == end.era => position.covers(end),
            // A gap has come since, unless this is a repair from nowhere.
            Fence::After(_) => !position.is_lost(),
            Fence::Open => true,
        }
    }

    /// Notes that the changes up to `end` are being read again.
    pub fn reread(&self, end: Position) {
        match &mut self.state.lock().fence {
            Fence::Closed => {}
            Fence::After(later) if later.covers(&end) => {}
            fence => *fence = Fence::After(end),
        }
    }

    pub fn open(&self) {
        self.state.lock().fence = Fence::Open;
    }

    /// After a crash or a takeover, the last leader may have written any change so far, and may
    /// go on until its lease ends.
    pub async fn keep_opening(&self, term: &Term) {
        self.closed.notified().await;
        loop {
            tokio::select! {
                biased;
                () = self.closed.notified() => {}
                end = first_new_position(term) => {
                    self.state.lock().fence = Fence::After(end);
                    self.closed.notified().await;
                }
            }
        }
    }
}

async fn first_new_position(term: &Term) -> Position {
    tokio::time::sleep(Lease::LENGTH).await;
    let mut backoff = Backoff::default();
    loop {
        let era = term.dispatched.lock().era;
        match log_end(&term.daemon.config.mysql.endpoint, era).await {
            Ok(end) => {
                term.health.clear("writes");
                return end;
            }
            Err(error) => term.health.warning(
                "writes",
                format!("they are deletes until MySQL says where its log ends: {error}"),
            ),
        }
        backoff.wait().await;
    }
}
