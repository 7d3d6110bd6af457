//! One daemon of a name leads, and the others stand by with a copy of its progress.
//!
//! The lock only saves work. Two leaders at once delete the same keys twice, so whenever Redis
//! cannot decide, the daemon that led goes on leading.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep};
use tracing::info;

use super::Daemon;
use super::state::{self, Progress, Saved, Shared};
use super::term::Term;
use crate::cache::{Error, Lease};
use crate::observe::Role;
use crate::source::{Position, log_end};

const TRY_EVERY: Duration = Duration::from_millis(100);
const COPY_EVERY: Duration = Duration::from_secs(1);
const RENEW_EVERY: Duration = Duration::from_millis(500);
/// A leader of another source that outlasts this is neither dead nor in a failover.
const STRANGER_PATIENCE: Duration = Lease::LENGTH.saturating_mul(2);

/// Stands by until this daemon is to lead, and returns the state to lead from.
pub(super) async fn elect(daemon: &Daemon, saved: Saved) -> Result<Saved> {
    let mut standby = Standby {
        daemon,
        source: saved.progress.checkpoint.position.clone(),
        saved,
        stranger_since: None,
    };
    let mut copied: Option<Instant> = None;
    loop {
        match daemon.lease.claim(None).await {
            Ok(true) => {
                // The last leader's progress is read only now that it can change no more.
                let Ok(shared) = record(daemon).await else {
                    continue;
                };
                if let Some(shared) = shared.filter(|shared| shared.owner != daemon.store.id()) {
                    info!("taking over at {}", shared.progress.checkpoint.position);
                    (standby.saved.progress, standby.saved.drained) = (shared.progress, false);
                }
                break;
            }
            Ok(false) if copied.is_none_or(|at| at.elapsed() > COPY_EVERY) => {
                standby.copy().await?;
                copied = Some(Instant::now());
            }
            Ok(false) => {}
            Err(Error::Away(_) | Error::Unfit(_)) if standby.saved.standby => {}
            Err(_) => break,
        }
        sleep(TRY_EVERY).await;
    }
    daemon.health.clear("leadership");
    standby.saved.standby = false;
    Ok(standby.saved)
}

struct Standby<'a> {
    daemon: &'a Daemon,
    saved: Saved,
    /// A position of the source that this daemon is set to follow.
    source: Position,
    stranger_since: Option<Instant>,
}

impl Standby<'_> {
    /// Keeps the leader's progress on this disk, for a takeover after Redis has lost it.
    async fn copy(&mut self) -> Result<()> {
        let Daemon {
            config,
            health,
            store,
            ..
        } = self.daemon;
        let Ok(shared) = record(self.daemon).await else {
            return Ok(());
        };
        let mut next = Saved {
            standby: true,
            accepted: self.daemon.rules().fingerprints().clone(),
            drained: false,
            ..self.saved.clone()
        };
        if let Some(shared) = shared.filter(|shared| shared.owner != store.id()) {
            if !self.follows(&shared.source).await {
                let why = format!(
                    "a daemon named {:?} already uses this Redis for another MySQL server; \
                     give each source's daemon its own name, as in name = \"shard-2\"",
                    config.name
                );
                if self.stranger_since.get_or_insert(Instant::now()).elapsed() > STRANGER_PATIENCE {
                    bail!(why);
                }
                health.problem("leadership", why);
                return Ok(());
            }
            next.progress = shared.progress;
        }
        self.stranger_since = None;
        health.clear("leadership");
        if next != self.saved {
            store.save(&next).await?;
            self.saved = next;
        }
        if health.role() != Role::Standby {
            info!("another daemon leads: standing by");
            health.set_role(Role::Standby);
        }
        Ok(())
    }

    /// Whether `theirs` is a position of our source, as far as can be told.
    async fn follows(&mut self, theirs: &Position) -> bool {
        if !self.source.is_related_to(theirs) {
            match log_end(&self.daemon.config.mysql.endpoint, theirs.era).await {
                Ok(end) => self.source = end,
                Err(_) => self.stranger_since = None,
            }
        }
        self.source.is_related_to(theirs)
    }
}

/// The leader's record. One that cannot be read is as good as none: the markers cover for it.
async fn record(daemon: &Daemon) -> Result<Option<Shared>, Error> {
    match daemon.lease.record().await {
        Ok(text) => Ok(text.and_then(|text| state::decode(&text).ok())),
        Err(Error::Refused(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The leader's side: renews the lock and shares its progress.
pub(super) struct Renewer {
    /// The newest progress behind which no retry waits on this disk alone.
    shareable: Option<Progress>,
}

impl Renewer {
    pub async fn new(daemon: &Daemon) -> Self {
        let shareable = record(daemon)
            .await
            .ok()
            .flatten()
            .map(|shared| shared.progress);
        Self { shareable }
    }

    /// Returns when another daemon has the lock.
    pub async fn keep(&mut self, term: &Term) {
        while self.renew(term).await {
            sleep(RENEW_EVERY).await;
        }
    }

    /// Says whether this daemon may go on leading.
    pub async fn renew(&mut self, term: &Term) -> bool {
        let Daemon {
            health,
            ladder,
            lease,
            store,
            ..
        } = &*term.daemon;
        let mut now = term.progress();
        let progress = match (ladder.holds_local_letters().await, self.shareable.take()) {
            (Ok(false), _) => now,
            (_, Some(earlier)) => earlier,
            (_, None) => {
                now.checkpoint.position = now.checkpoint.position.lost();
                now
            }
        };
        let shared = Shared {
            owner: store.id().to_owned(),
            source: term.ledger.hold().position.clone(),
            progress: self.shareable.insert(progress).clone(),
        };
        let asked = Instant::now();
        match lease.claim(state::encode(&shared).ok().as_deref()).await {
            Ok(false) => return false,
            Ok(true) => health.clear("leadership"),
            Err(Error::Refused(why)) => {
                health.warning("leadership", format!("leading without the lock: {why}"))
            }
            Err(Error::Away(_) | Error::Unfit(_)) => return true,
        }
        term.executor.gate.renewed(asked);
        true
    }
}
