//! How far the cache is behind its source: changes that are unread, and work that is unfinished.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

/// An idle server sends a heartbeat four times in this while, so a longer silence is no idleness.
const SILENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Lag(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    heard: Option<Heard>,
    /// What each [`Unfinished`] is, and since when, by its number.
    work: BTreeMap<u64, (Cow<'static, str>, Instant)>,
    numbers: u64,
}

/// What the reader has last heard.
#[derive(Clone, Copy)]
enum Heard {
    /// A transaction that was committed then, by the server's clock.
    Commit(SystemTime),
    /// That the server had nothing more to send.
    End(Instant),
}

/// Work that keys are stale for. It counts as lag until this is dropped.
#[must_use]
pub struct Unfinished(Lag, u64);

impl Lag {
    /// Notes when the last transaction read was committed, or that the log has no more.
    pub fn set_read(&self, committed: Option<SystemTime>) {
        self.0.lock().heard = Some(committed.map_or(Heard::End(Instant::now()), Heard::Commit));
    }

    pub fn stop_reading(&self) {
        self.0.lock().heard = None;
    }

    pub fn begin(&self, what: impl Into<Cow<'static, str>>) -> Unfinished {
        self.begun(what, Instant::now())
    }

    pub fn begun(
        &self,
        what: impl Into<Cow<'static, str>>,
        since: impl Into<Instant>,
    ) -> Unfinished {
        let mut state = self.0.lock();
        state.numbers += 1;
        let number = state.numbers;
        state.work.insert(number, (what.into(), since.into()));
        Unfinished(self.clone(), number)
    }

    /// The age of the oldest change that may be unread.
    pub(super) fn unread(&self) -> Duration {
        match self.0.lock().heard {
            Some(Heard::Commit(at)) => at.elapsed().unwrap_or_default(),
            Some(Heard::End(at)) if at.elapsed() >= SILENCE => at.elapsed(),
            Some(Heard::End(_)) | None => Duration::ZERO,
        }
    }

    /// The age of the oldest work of each kind.
    pub(super) fn unfinished(&self) -> BTreeMap<String, Duration> {
        let mut ages = BTreeMap::<_, Duration>::new();
        for (what, since) in self.0.lock().work.values() {
            let age = ages.entry(what.to_string()).or_default();
            *age = since.elapsed().max(*age);
        }
        ages
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.0.0.lock().work.remove(&self.1);
    }
}
