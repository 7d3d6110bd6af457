//! What is wrong right now. Each part of the daemon reports under its own name, and a trouble is
//! logged when it appears, changes or ends, not each time it is met.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use tracing::{info, warn};

#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<Report>>);

#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    pub role: Role,
    /// The saved position.
    pub position: Option<String>,
    /// Troubles that keep changes from being followed or applied.
    pub problems: BTreeMap<String, String>,
    /// Troubles that do not.
    pub warnings: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[default]
    Starting,
    Leader,
    Standby,
    Stopping,
}

impl Health {
    /// Reports a trouble that makes the daemon unready.
    pub fn problem(&self, part: &str, why: impl Display) {
        note(&mut self.0.lock().problems, part, format!("{why:#}"));
    }

    /// Reports a trouble that leaves the daemon ready.
    pub fn warning(&self, part: &str, why: impl Display) {
        note(&mut self.0.lock().warnings, part, format!("{why:#}"));
    }

    pub fn clear(&self, part: &str) {
        let mut report = self.0.lock();
        let (problem, warning) = (report.problems.remove(part), report.warnings.remove(part));
        if problem.or(warning).is_some() {
            info!("{part}: in order again");
        }
    }

    /// Forgets every trouble. Parts that still have one report it again.
    pub fn reset(&self) {
        let mut report = self.0.lock();
        report.problems.clear();
        report.warnings.clear();
    }

    pub fn set_role(&self, role: Role) {
        self.0.lock().role = role;
        super::metrics::leader().set(u8::from(role == Role::Leader));
    }

    pub fn set_position(&self, position: String) {
        self.0.lock().position = Some(position);
    }

    pub fn report(&self) -> Report {
        self.0.lock().clone()
    }
}

impl Report {
    /// Why the daemon is not ready, a line for each reason. Empty if it is.
    pub fn unready(&self) -> String {
        let role = match self.role {
            Role::Starting => "starting\n",
            Role::Stopping => "stopping\n",
            Role::Leader | Role::Standby => "",
        };
        let lines = self.problems.iter();
        lines.fold(role.into(), |text, (part, why)| {
            text + &format!("{part}: {why}\n")
        })
    }
}

fn note(troubles: &mut BTreeMap<String, String>, part: &str, why: String) {
    if troubles.get(part) != Some(&why) {
        warn!("{part}: {why}");
        troubles.insert(part.to_owned(), why);
    }
}
