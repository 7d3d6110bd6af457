//! How far the leader is behind its source.

use std::time::{Duration, Instant, SystemTime};

/// An idle server sends a heartbeat four times in this while, so a longer silence is no idleness.
const SILENCE: Duration = Duration::from_secs(1);

/// What the reader has last heard.
#[derive(Debug, Clone, Copy)]
pub(super) enum Heard {
    /// A transaction that was committed then, by the server's clock.
    Commit(SystemTime),
    /// That the server had nothing more to send.
    End(Instant),
}

impl Heard {
    /// The age of the oldest change that may be unread.
    pub fn lag(self) -> Duration {
        match self {
            Self::Commit(at) => at.elapsed().unwrap_or_default(),
            Self::End(at) if at.elapsed() < SILENCE => Duration::ZERO,
            Self::End(at) => at.elapsed(),
        }
    }
}
