//! What `/status` says. Its figures are read from the metrics, so the two cannot disagree.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Report;

/// The metrics that are given for each rule, without `cachetail_` and `_total`.
const FIGURES: [&str; 8] = [
    "operations",
    "keys_removed",
    "keys_written",
    "failures",
    "dead_letters",
    "sweeps",
    "audits",
    "rule_broken",
];

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub ready: bool,
    #[serde(flatten)]
    pub report: Report,
    /// Letters in each queue of the retry ladder.
    pub queues: BTreeMap<String, u64>,
    /// The figures of each of the report's rules, since the daemon started.
    pub figures: BTreeMap<String, BTreeMap<String, u64>>,
}

impl Status {
    pub(super) fn new(report: Report, metrics: &str) -> Self {
        let names = FIGURES.iter().chain(&["stale"]);
        let zeros = BTreeMap::from_iter(names.map(|&name| (name.to_owned(), 0)));
        let rules = report.rules.iter();
        let mut figures = BTreeMap::from_iter(rules.map(|rule| (rule.name.clone(), zeros.clone())));
        let mut queues = BTreeMap::new();
        for (name, labels, value) in metrics.lines().filter_map(sample) {
            if let Some(queue) = label(labels, "queue") {
                *queues.entry(queue).or_default() += value;
            } else if FIGURES.contains(&name)
                && let Some(own) = label(labels, "rule").and_then(|rule| figures.get_mut(&rule))
            {
                let outcome = label(labels, "outcome");
                for name in [name].into_iter().chain(outcome.as_deref()) {
                    own.entry(name.into()).and_modify(|sum| *sum += value);
                }
            }
        }
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            ready: report.unready().is_empty(),
            report,
            queues,
            figures,
        }
    }
}

/// The name, the labels and the value of a line that has labels and a whole number.
fn sample(line: &str) -> Option<(&str, &str, u64)> {
    let (name, rest) = line.strip_prefix("cachetail_")?.split_once('{')?;
    let (labels, value) = rest.rsplit_once("} ")?;
    Some((name.trim_end_matches("_total"), labels, value.parse().ok()?))
}

fn label(labels: &str, name: &str) -> Option<String> {
    // Prometheus escapes a value as JSON does.
    let value = &labels[labels.find(&format!("{name}=\""))? + name.len() + 1..];
    String::deserialize(&mut serde_json::Deserializer::from_str(value)).ok()
}
