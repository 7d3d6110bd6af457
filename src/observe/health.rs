//! What is wrong right now. Each part of the daemon reports under its own name, and a trouble is
//! logged when it appears, changes or ends, not each time it is met.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use super::lag::Heard;
use super::{metrics, systemd};

#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<Report>>);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub name: String,
    pub role: Role,
    /// The saved position.
    pub position: Option<String>,
    pub lag_seconds: f64,
    pub position_age_seconds: f64,
    /// Troubles that keep changes from being followed or applied.
    pub problems: BTreeMap<String, String>,
    /// Troubles that do not.
    pub warnings: BTreeMap<String, String>,
    pub rules: Arc<[Listed]>,
    #[serde(skip)]
    heard: Option<Heard>,
    /// When the reader was where the saved position is.
    #[serde(skip)]
    passed: Option<Instant>,
}

/// A rule in force.
#[derive(Debug, Serialize, Deserialize)]
pub struct Listed {
    pub name: String,
    pub tables: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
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
        (report.heard, report.passed) = (None, None);
    }

    pub fn role(&self) -> Role {
        self.0.lock().role
    }

    pub fn set_role(&self, role: Role) {
        self.0.lock().role = role;
        metrics::leader().set(u8::from(role == Role::Leader));
        systemd::announce(role);
    }

    /// Says which daemon this is and which rules it has, and starts their counters.
    pub fn introduce(&self, name: &str, rules: Arc<[Listed]>) {
        let mut report = self.0.lock();
        for former in report.rules.iter() {
            if !rules.iter().any(|rule| rule.name == former.name) {
                metrics::rule_broken(&former.name).set(0);
            }
        }
        rules
            .iter()
            .for_each(|rule| metrics::start_rule(&rule.name));
        (report.name, report.rules) = (name.into(), rules);
    }

    /// Notes when the last transaction read was committed, or that the log has no more.
    pub fn set_read(&self, committed: Option<SystemTime>) {
        self.0.lock().heard = Some(committed.map_or(Heard::End(Instant::now()), Heard::Commit));
    }

    /// Notes when the reader was at the place that is now saved.
    pub fn set_position_time(&self, passed: Instant) {
        self.0.lock().passed = Some(passed);
    }

    pub fn set_position(&self, position: String) {
        self.0.lock().position = Some(position);
    }

    pub fn report(&self) -> Report {
        let report = self.0.lock().clone();
        let seconds = |age: Option<Duration>| age.unwrap_or_default().as_millis() as f64 / 1000.0;
        Report {
            lag_seconds: seconds(report.heard.map(Heard::lag)),
            position_age_seconds: seconds(report.passed.map(|at| at.elapsed())),
            ..report
        }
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
