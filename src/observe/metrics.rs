//! Every metric, with its name, labels and help text written once. No label ever holds a key.

use std::time::Duration;

use anyhow::Result;
use metrics::{Counter, Gauge, Histogram};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

const SECONDS: [f64; 14] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, 600.0, 3600.0,
];

/// Declares a function for each metric, which takes its labels.
macro_rules! declare {
    ($($(#[doc = $help:literal])+ $name:ident($($label:ident),*) -> $kind:ident;)*) => {
        $(
            $(#[doc = $help])+
            pub fn $name($($label: &str),*) -> $kind {
                declare!(@get $kind, declare!(@name $kind $name) $(, stringify!($label) => $label.to_owned())*)
            }
        )*

        fn describe() {
            $(declare!(@describe $kind, declare!(@name $kind $name), concat!($($help),+).trim());)*
        }
    };
    (@name Counter $name:ident) => { concat!("cachetail_", stringify!($name), "_total") };
    (@name $kind:ident $name:ident) => { concat!("cachetail_", stringify!($name)) };
    (@get Counter, $($rest:tt)*) => { metrics::counter!($($rest)*) };
    (@get Gauge, $($rest:tt)*) => { metrics::gauge!($($rest)*) };
    (@get Histogram, $($rest:tt)*) => { metrics::histogram!($($rest)*) };
    (@describe Counter, $($rest:tt)*) => { metrics::describe_counter!($($rest)*) };
    (@describe Gauge, $($rest:tt)*) => { metrics::describe_gauge!($($rest)*) };
    (@describe Histogram, $($rest:tt)*) => { metrics::describe_histogram!($($rest)*) };
}

declare! {
    /// Rows of mapped tables read from the binlog.
    rows() -> Counter;
    /// Keys sent to Redis, second passes and retries included.
    operations(rule) -> Counter;
    /// Keys and hash fields that existed and were removed.
    keys_removed(rule) -> Counter;
    /// Keys that were given a value.
    keys_written(rule) -> Counter;
    /// Keys that Redis refused or did not answer for.
    failures(rule) -> Counter;
    /// Time from a commit to the end of its first pass in Redis, sampled once a batch.
    invalidation_seconds() -> Histogram;
    /// Age of the oldest unread change or unfinished work, such as a sweep: 0 when idle, and rising when stuck.
    lag_seconds() -> Gauge;
    /// Time since the reader was at the saved position, which waits for the oldest unfinished work.
    position_age_seconds() -> Gauge;
    /// Memory taken by operations that wait for their delay.
    delayed_bytes() -> Gauge;
    /// 1 while a rule does not fit its table, and sweeps in place of deleting.
    rule_broken(rule) -> Gauge;
    /// Values that held their key's separator in a placeholder not marked `any`.
    separator_values(rule) -> Counter;

    /// Queries of refresh and keys_query, by whether they were `done` or `failed`.
    queries(rule, outcome) -> Counter;
    /// Time spent waiting for a lock.
    lock_wait_seconds(rule) -> Histogram;
    /// Locks that were not had in time.
    lock_timeouts(rule) -> Counter;
    /// Keys compared with the database: `fresh`, `stale`, `absent`, `changing` or `failed`.
    audits(rule, outcome) -> Counter;

    /// Requests for a sweep, before they are merged.
    sweep_requests(rule, cause) -> Counter;
    /// Finished sweeps.
    sweeps(rule) -> Counter;
    /// Sweeps left undone because a template has no literal text.
    sweeps_skipped(rule) -> Counter;
    /// Finished fills of a Bloom filter from its tables.
    fills(rule) -> Counter;
    /// Finished replays of the binlog.
    replays(cause) -> Counter;

    /// Keys put on the retry ladder.
    keys_queued(rule) -> Counter;
    /// Letters tried again, by whether they were `done` or some of their keys `failed`.
    retries(rule, outcome) -> Counter;
    /// Letters that ran out of retries. The rule is empty for a message that cannot be parsed.
    dead_letters(rule) -> Counter;
    /// Letters in a queue of the retry ladder.
    queue_depth(store, queue) -> Gauge;

    /// Rows that the feed has published and RabbitMQ has confirmed.
    feed_rows() -> Counter;
    /// Messages that the feed has published and RabbitMQ has confirmed.
    feed_messages() -> Counter;
    /// Messages of the feed that RabbitMQ dropped, since no queue is bound for them.
    feed_unroutable() -> Counter;
    /// Gaps and unreadable events that the feed has passed, as feed.resume told it to.
    feed_losses() -> Counter;
    /// Unix time of the last commit that the feed is done with; the present while it is idle.
    feed_confirmed_timestamp_seconds() -> Gauge;
    /// 1 while the feed has stopped at changes that it cannot publish.
    feed_stopped() -> Gauge;

    /// 1 while there is a working connection to the server.
    connected(server) -> Gauge;
    /// Time for which a change has been waiting to become readable on a MySQL server.
    visibility_wait_seconds(server) -> Gauge;
    /// 1 on the leader, 0 on a standby.
    leader() -> Gauge;
    /// 1 while /readyz answers 200.
    ready() -> Gauge;
    /// Reloads of the config file, by whether they were `done` or `failed`.
    reloads(outcome) -> Counter;
    /// 1 while the config file has been refused, and earlier rules are in force.
    reload_failed() -> Gauge;
    /// Always 1.
    build_info(version) -> Gauge;
}

/// Starts a rule's counters at 0, without which Prometheus would miss their first rise.
pub(super) fn start_rule(rule: &str) {
    let plain = [
        operations,
        keys_removed,
        keys_written,
        failures,
        separator_values,
        lock_timeouts,
        sweeps,
        sweeps_skipped,
        keys_queued,
        dead_letters,
    ];
    for counter in plain {
        counter(rule).increment(0);
    }
    for outcome in ["done", "failed"] {
        queries(rule, outcome).increment(0);
        retries(rule, outcome).increment(0);
    }
    for outcome in ["fresh", "stale", "absent", "changing", "failed"] {
        audits(rule, outcome).increment(0);
    }
    rule_broken(rule).increment(0);
}

fn start() {
    build_info(env!("CARGO_PKG_VERSION")).set(1);
    let counters = [
        rows(),
        reloads("done"),
        reloads("failed"),
        replays("overflow"),
        replays("redis"),
        dead_letters(""),
    ];
    for counter in counters {
        counter.increment(0);
    }
    for gauge in [leader(), reload_failed(), delayed_bytes()] {
        gauge.set(0);
    }
    let _empty = invalidation_seconds();
}

pub(super) fn install() -> Result<PrometheusHandle> {
    let handle = PrometheusBuilder::new()
        .set_buckets(&SECONDS)?
        .install_recorder()?;
    describe();
    start();
    let recorder = handle.clone();
    tokio::spawn(async move {
        // Histograms keep their samples until this folds them into buckets.
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            recorder.run_upkeep();
        }
    });
    Ok(handle)
}
