//! A daemon with ways of its own to the servers, so that it can be cut off while the other is not.

use std::fmt;

use parking_lot::RwLock;
use rig::{Daemon, Proxy};
use serde_json::Value;

use super::database::Database;

pub struct Host {
    /// A fault locks it for writing while the daemon cannot answer.
    pub daemon: RwLock<Daemon>,
    pub source_link: Proxy,
    pub replica_link: Proxy,
    /// Also its user in Redis.
    pub name: &'static str,
}

/// What `/status` says.
pub struct Status {
    pub is_leader: bool,
    pub is_ready: bool,
    pub lag_seconds: f64,
    /// Retries and dead letters.
    pub queued: u64,
}

impl Host {
    /// Starts nothing yet.
    pub fn new(binary: &str, name: &'static str, database: &Database) -> Self {
        Self {
            daemon: RwLock::new(Daemon::new(binary, "")),
            source_link: Proxy::to(database.source().port()),
            replica_link: Proxy::to(database.replica().port()),
            name,
        }
    }

    pub fn links(&self) -> [&Proxy; 2] {
        [&self.source_link, &self.replica_link]
    }

    /// None if the daemon is down or paused.
    pub fn status(&self) -> Option<Status> {
        let (_, body) = self.daemon.try_read()?.get("/status")?;
        let status: Value = serde_json::from_str(&body).ok()?;
        let queues = status["queues"].as_object().expect("the queues").values();
        Some(Status {
            is_leader: status["role"] == "leader",
            is_ready: status["ready"].as_bool().expect("whether it is ready"),
            lag_seconds: status["lag_seconds"].as_f64().expect("the lag"),
            queued: queues.map(|depth| depth.as_u64().expect("a depth")).sum(),
        })
    }

    pub fn leads(&self) -> bool {
        self.status().is_some_and(|status| status.is_leader)
    }
}

impl Status {
    /// Whether the daemon says that nothing but its lag keeps a key stale.
    pub fn is_healthy_leader(&self) -> bool {
        self.is_leader && self.is_ready && self.queued == 0
    }
}

impl fmt::Display for Status {
    /// Without figures, so that it changes seldom.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.is_leader {
            "leads"
        } else {
            "does not lead"
        })?;
        let remarks = [
            (!self.is_ready, "is not ready"),
            (self.queued > 0, "has retries or dead letters"),
            (self.lag_seconds > 4.0, "lags by over 4 s"),
        ];
        let mut remarks = remarks.iter().filter(|(applies, _)| *applies);
        remarks.try_for_each(|(_, remark)| write!(f, ", {remark}"))
    }
}
