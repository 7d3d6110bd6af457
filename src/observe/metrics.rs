//! Every metric, with its name, labels and help text written once. No label ever holds a key.

use parking_lot::Mutex;

use super::registry::{Counter, Gauge, Histogram, Kind, Metric, Registry};

static REGISTRY: Mutex<Registry> = Mutex::new(Registry::new());

/// Declares a function for each metric, which takes its labels. `rule` must be the first of them.
macro_rules! declare {
    ($($(#[doc = $help:literal])+ $name:ident($($label:ident),*) -> $kind:ident;)*) => {
        $(
            $(#[doc = $help])+
            pub fn $name($($label: &str),*) -> $kind {
                static METRIC: Metric = Metric {
                    name: declare!(@name $kind $name),
                    help: concat!($($help),+),
                    kind: Kind::$kind,
                    labels: &[$(stringify!($label)),*],
                };
                $kind(REGISTRY.lock().series(&METRIC, &[$($label),*]))
            }
        )*
    };
    (@name Counter $name:ident) => { concat!("cachetail_", stringify!($name), "_total") };
    (@name $kind:ident $name:ident) => { concat!("cachetail_", stringify!($name)) };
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
    /// Letters that ran out of retries. The rule is empty if it was removed, or the message cannot be parsed.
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

/// Says which rules are in force. The series of all others go.
pub(super) fn set_rules<'a>(rules: impl Iterator<Item = &'a str> + Clone) {
    let names = rules.clone().map(str::to_owned).collect();
    REGISTRY.lock().set_rules(names);
    rules.for_each(start_rule);
}

/// Starts a rule's counters at 0, without which Prometheus would miss their first rise.
fn start_rule(rule: &str) {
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
    let _kept = rule_broken(rule);
}

/// Makes the series that are there from the start.
pub(super) fn start() {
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

/// Every series, in Prometheus's text format.
pub(super) fn render() -> String {
    REGISTRY.lock().to_string()
}
