//! The alerts and the dashboard.

use std::collections::BTreeSet;
use std::path::absolute;

use regex::Regex;
use rig::{Daemon, MySql, Prometheus, RabbitMq, Server, Tool, require, wait_for};
use serde_json::Value;

use super::{list, read};
use crate::shop::{Shop, U, U_KEYS, during};

const ALERTS: &str = "deploy/prometheus/alerts.yml";
const ALERT_TESTS: &str = "deploy/prometheus/alerts.test.yml";
const FEED: &str = "[feed]\nexchange = 'amq.topic'\n";
const LOCK: &str = "lock = { name = 'lock:u:{id}', kind = 'simple' }\n";

/// What the group of `pattern` captures in `text`.
fn found(pattern: &str, text: &str) -> BTreeSet<String> {
    let pattern = Regex::new(pattern).unwrap();
    let found = BTreeSet::from_iter(pattern.captures_iter(text).map(|c| c[1].to_owned()));
    assert!(!found.is_empty(), "nothing matches {pattern}");
    found
}

#[test]
fn each_alert_has_a_unit_test_and_links_to_its_runbook_entry() {
    let alerts = found(r"- alert: (\w+)", &read(ALERTS));
    let seen_firing = r"alertname: (\w+)\s+eval_time: \w+\s+exp_alerts:\s+- ";
    assert_eq!(found(seen_firing, &read(ALERT_TESTS)), alerts);
    assert_eq!(found(r"### (\w+)", &read("docs/runbook.md")), alerts);
    let anchors = BTreeSet::from_iter(alerts.iter().map(|name| name.to_lowercase()));
    assert_eq!(found(r"docs/runbook.md#(\w+)", &read(ALERTS)), anchors);
}

#[test]
fn the_alerts_pass_their_unit_tests() {
    require!(Tool::Promtool);
    Tool::Promtool.passes(&["test", "rules", ALERT_TESTS], "");
}

/// The playground's Prometheus, made quick and pointed at `daemon`.
fn scraping(daemon: &Daemon) -> Prometheus {
    let config = read("deploy/prometheus/prometheus.yml")
        .replace("15s", "500ms")
        .replace("alerts.yml", absolute(ALERTS).unwrap().to_str().unwrap())
        .replace("cachetail:9464", &daemon.address());
    Prometheus::start(&config)
}

/// The dashboard's queries, with its variables filled in as Grafana would.
fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read("deploy/grafana/cachetail.json")).unwrap();
    let targets = list(&dashboard["panels"]).iter().flat_map(|panel| {
        let targets = list(&panel["targets"]);
        assert_eq!(targets.is_empty(), panel["type"] == "row", "{panel}");
        targets
    });
    let filled = targets.map(|target| {
        (target["expr"].as_str().unwrap())
            .replace("$job", "cachetail")
            .replace("$rule", ".*")
            .replace("$__rate_interval", "1m")
    });
    filled.collect()
}

#[track_caller]
fn has_data(prometheus: &Prometheus, query: &str) -> bool {
    let Some((status, body)) = prometheus.get("/api/v1/query", &[("query", query)]) else {
        return false;
    };
    assert_eq!(status, 200, "{query}: {body}");
    let body: Value = serde_json::from_str(&body).unwrap();
    let mut series = list(&body["data"]["result"]).iter();
    series.any(|series| series["value"][1] != "NaN")
}

#[test]
fn prometheus_finds_in_a_working_daemon_all_that_the_dashboard_and_alerts_ask_for() {
    require!(Server::MySql84, Server::Redis, Server::RabbitMq4);
    require!(Tool::Prometheus, Tool::Promtool);
    let broker = RabbitMq::start(Server::RabbitMq4);
    let rest = format!("[rabbitmq]\nurl = '{}'\n{FEED}{U}{LOCK}", broker.url());
    let shop = Shop::on(MySql::start(Server::MySql84), "", &rest);
    let prometheus = scraping(&shop.daemon);

    let dashboard = dashboard_queries();
    // Selectors are asked for alone too: an alert is silent, and `or vector(0)` hides a gap.
    let everything = dashboard.join("\n") + &read(ALERTS);
    let selectors = found(r"((?:cachetail|process)_\w+(?:\{[^}]*\})?)", &everything);
    let load = || {
        shop.redis.fill(U_KEYS);
        shop.mysql.sql("TRUNCATE u; INSERT INTO u VALUES (1, 0)");
        shop.settle();
    };
    during(load, || {
        for query in dashboard.iter().chain(&selectors) {
            wait_for(query, || has_data(&prometheus, query));
        }
    });

    let (_, page) = shop.daemon.get("/metrics").unwrap();
    Tool::Promtool.passes(&["check", "metrics"], &page);
}
