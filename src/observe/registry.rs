//! Keeps the metrics' series, and prints them in Prometheus's text format. A series with the label
//! `rule` lasts as long as that rule is in force.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

/// The upper bounds of a histogram's buckets.
const SECONDS: [f64; 14] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, 600.0, 3600.0,
];

pub(super) struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    pub kind: Kind,
    pub labels: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Counter,
    Gauge,
    Histogram,
}

#[derive(Default)]
pub(super) struct Series {
    /// A counter's or a gauge's value, or a histogram's sum.
    value: f64,
    /// How many samples fell into each bucket, and then past the last. Empty before the first.
    buckets: Vec<u64>,
}

type Shared = Arc<Mutex<Series>>;

pub struct Counter(pub(super) Shared);
pub struct Gauge(pub(super) Shared);
pub struct Histogram(pub(super) Shared);

/// A figure for a gauge or a histogram. A duration counts in seconds.
pub trait Figure {
    fn as_f64(&self) -> f64;
}

impl Figure for Duration {
    fn as_f64(&self) -> f64 {
        self.as_secs_f64()
    }
}

macro_rules! figures {
    ($($number:ty),*) => {
        $(impl Figure for $number {
            fn as_f64(&self) -> f64 {
                *self as f64
            }
        })*
    };
}
figures!(u8, i32, u32, u64, usize, f64);

impl Counter {
    pub fn increment(&self, by: u64) {
        self.0.lock().value += by as f64;
    }
}

impl Gauge {
    pub fn set(&self, figure: impl Figure) {
        self.0.lock().value = figure.as_f64();
    }

    pub fn increment(&self, by: impl Figure) {
        self.0.lock().value += by.as_f64();
    }
}

impl Histogram {
    pub fn record(&self, figure: impl Figure) {
        let (mut series, seconds) = (self.0.lock(), figure.as_f64());
        series.value += seconds;
        series.buckets.resize(SECONDS.len() + 1, 0);
        series.buckets[SECONDS.partition_point(|&bound| bound < seconds)] += 1;
    }
}

/// A metric's series, by the values of its labels.
type Family = (&'static Metric, BTreeMap<Vec<String>, Shared>);

pub(super) struct Registry {
    rules: BTreeSet<String>,
    families: BTreeMap<&'static str, Family>,
}

impl Metric {
    /// The rule that a series belongs to. Work that belongs to none has the empty name.
    fn rule<'a>(&self, values: &'a [String]) -> Option<&'a String> {
        let has_rule = self.labels.first() == Some(&"rule");
        values.first().filter(|rule| has_rule && !rule.is_empty())
    }
}

impl Registry {
    pub const fn new() -> Self {
        Self {
            rules: BTreeSet::new(),
            families: BTreeMap::new(),
        }
    }

    /// The unfinished work of a removed rule makes no series. It counts under the empty name if
    /// the metric has that series, and else nowhere.
    pub fn series(&mut self, metric: &'static Metric, values: &[&str]) -> Shared {
        let mut values: Vec<_> = values.iter().map(|&value| value.to_owned()).collect();
        let family = self.families.entry(metric.name);
        let (_, all) = family.or_insert((metric, BTreeMap::new()));
        if metric
            .rule(&values)
            .is_some_and(|rule| !self.rules.contains(rule))
        {
            values[0].clear();
            return all.get(&values).cloned().unwrap_or_default();
        }
        all.entry(values).or_default().clone()
    }

    /// Says which rules are in force, and drops the series of all others.
    pub fn set_rules(&mut self, rules: BTreeSet<String>) {
        for (metric, all) in self.families.values_mut() {
            all.retain(|values, _| metric.rule(values).is_none_or(|rule| rules.contains(rule)));
        }
        self.rules = rules;
    }
}

impl fmt::Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (metric, all) in self.families.values().filter(|(_, all)| !all.is_empty()) {
            let name = metric.name;
            let kind = match metric.kind {
                Kind::Counter => "counter",
                Kind::Gauge => "gauge",
                Kind::Histogram => "histogram",
            };
            writeln!(f, "# HELP {name} {}", metric.help.trim())?;
            writeln!(f, "# TYPE {name} {kind}")?;
            for (values, series) in all {
                let pairs = metric.labels.iter().zip(values);
                let pairs = pairs.map(|(label, value)| format!("{label}=\"{}\"", escaped(value)));
                let (pairs, series) = (Vec::from_iter(pairs), series.lock());
                match metric.kind {
                    Kind::Histogram => write_histogram(f, name, &pairs, &series)?,
                    _ => writeln!(f, "{name}{} {}", braced(&pairs), series.value)?,
                }
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

fn write_histogram(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    labels: &[String],
    series: &Series,
) -> fmt::Result {
    let bounds = SECONDS.iter().map(f64::to_string).chain(["+Inf".into()]);
    let mut count = 0;
    for (index, bound) in bounds.enumerate() {
        count += series.buckets.get(index).unwrap_or(&0);
        let labels = [labels, &[format!("le=\"{bound}\"")]].concat();
        writeln!(f, "{name}_bucket{} {count}", braced(&labels))?;
    }
    writeln!(f, "{name}_sum{} {}", braced(labels), series.value)?;
    writeln!(f, "{name}_count{} {count}", braced(labels))
}

fn braced(labels: &[String]) -> String {
    match labels {
        [] => String::new(),
        _ => format!("{{{}}}", labels.join(",")),
    }
}

fn escaped(value: &str) -> String {
    let value = value.replace('\\', r"\\");
    value.replace('"', "\\\"").replace('\n', r"\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    static WAITS: Metric = Metric {
        name: "waits",
        help: " Waits.",
        kind: Kind::Histogram,
        labels: &["rule"],
    };
    static DEAD: Metric = Metric {
        name: "dead",
        kind: Kind::Counter,
        ..WAITS
    };

    #[test]
    fn a_histograms_buckets_add_up() {
        let mut registry = Registry::new();
        registry.set_rules(["a\\\"\n".into()].into());
        let waits = Histogram(registry.series(&WAITS, &["a\\\"\n"]));
        [0.25, 1.0, 4000.0]
            .into_iter()
            .for_each(|wait| waits.record(wait));
        let text = registry.to_string().replace(r#"rule="a\\\"\n""#, "A");
        assert!(text.starts_with("# HELP waits Waits.\n# TYPE waits histogram\n"));
        for line in [
            r#"waits_bucket{A,le="0.1"} 0"#,
            r#"waits_bucket{A,le="0.25"} 1"#,
            r#"waits_bucket{A,le="3600"} 2"#,
            r#"waits_bucket{A,le="+Inf"} 3"#,
            "waits_sum{A} 4001.25",
            "waits_count{A} 3",
        ] {
            assert!(text.lines().any(|it| it == line), "{line} in {text}");
        }
    }

    #[test]
    fn renaming_a_rule_again_and_again_leaves_nothing_behind() {
        let mut registry = Registry::new();
        registry.series(&DEAD, &[""]);
        for round in 1..=100 {
            let (former, name) = ((round - 1).to_string(), round.to_string());
            registry.set_rules([name.clone()].into());
            for rule in [&former, &name] {
                Counter(registry.series(&DEAD, &[rule])).increment(1);
                Histogram(registry.series(&WAITS, &[rule])).record(1);
            }
        }
        let kept = registry.families.values().map(|(_, all)| all.len());
        assert_eq!(kept.sum::<usize>(), 3);
        let text = registry.to_string();
        assert!(
            text.contains("dead{rule=\"\"} 100\ndead{rule=\"100\"} 1\n"),
            "{text}"
        );
    }
}
