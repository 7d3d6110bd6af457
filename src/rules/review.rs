//! Holds the rules against the tables, and says what does not fit.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::plan::columns_of;
use super::{Rule, Rules, cascade};
use crate::source::{Catalog, Layout, TableName};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub rule: Arc<str>,
    pub severity: Severity,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The rule cannot name its keys.
    Fault,
    Warning,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rule {:?}: {}", self.rule, self.message)
    }
}

/// `tables` are all of the server's, from which a mistyped name gets its suggestion.
pub fn review(rules: &Rules, catalog: &Catalog, tables: &[TableName]) -> Vec<Finding> {
    let mut findings = BTreeSet::new();
    let mut note = |rule: &Rule, severity, message| {
        let rule = rule.name.clone();
        findings.insert(Finding {
            rule,
            severity,
            message,
        });
    };
    let existing = || catalog.iter().filter(|(_, layout)| layout.exists());
    for rule in rules.iter() {
        for pattern in &rule.tables {
            if !existing().any(|(name, _)| pattern.matches(name)) {
                let names: Vec<_> = tables.iter().map(ToString::to_string).collect();
                let hint = suggest(&pattern.to_string(), names.iter().map(String::as_str));
                let message = format!(
                    "no table matches {pattern}{hint}; it is followed once it is created, \
                     provided that it is no view"
                );
                note(rule, Severity::Warning, message);
            }
        }
        // Shards are alike, so the first that does not fit speaks for all.
        let mapped = existing().filter(|(name, _)| rule.maps(name));
        let faults = mapped
            .map(|(name, layout)| faults(rule, name, layout))
            .find(|f| !f.is_empty());
        for fault in faults.into_iter().flatten() {
            note(rule, Severity::Fault, fault);
        }
        for target in rule.targets.iter().filter(|t| !t.is_sweepable(rule)) {
            note(rule, Severity::Warning, target.why_unsweepable());
        }
    }
    for (parent, layout) in existing() {
        for step in cascade::steps(rules, parent, layout, catalog) {
            if step.outputs.iter().any(|output| output.target.is_none()) {
                let message = format!(
                    "a foreign key cascades from {parent}, and unless the server logs cascades \
                     (MySQL 9.6 does) each costs a sweep; have the application change the child \
                     rows itself to avoid that"
                );
                note(&step.rule.1, Severity::Warning, message);
            }
        }
    }
    findings.into_iter().collect()
}

fn faults(rule: &Rule, table: &TableName, layout: &Layout) -> Vec<String> {
    let columns = columns_of(table, layout);
    let targets = (rule.targets.iter()).map(|t| (t.to_string(), t.bind(&columns).err()));
    let conditions = (rule.conditions.iter()).map(|c| ("where".into(), c.bind(&columns).err()));
    let watched = rule.watch_columns.iter().flatten();
    let watched = watched.map(|name| ("watch_columns".into(), columns(name).err()));
    let all = targets.chain(conditions).chain(watched);
    all.filter_map(|(setting, fault)| Some(format!("{setting}: {}", fault?)))
        .collect()
}

/// ` (did you mean "id"?)`, or nothing if no name is close.
pub fn suggest<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = wrong.to_lowercase();
    let distance = |name: &str| strsim::damerau_levenshtein(&wrong, &name.to_lowercase());
    let closest = names.into_iter().min_by_key(|name| distance(name));
    let close = closest.filter(|name| distance(name) <= wrong.len().div_ceil(3));
    close.map_or(String::new(), |name| format!(" (did you mean {name:?}?)"))
}
