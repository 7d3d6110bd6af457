# promtool test rules deploy/prometheus/alerts.test.yml
# Each test has one series that should set its alert off, beside those that should not.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: up{job="cachetail", instance="a"}
        values: 1x5 stale
      - series: cachetail_leader{job="cachetail", instance="a"}
        values: 1x5 stale
      - series: up{job="cachetail-2", instance="b"}
        values: 1x10
      - series: cachetail_leader{job="cachetail-2", instance="b"}
        values: 1x10
      - series: up{job="other", instance="c"}
        values: 1x10
    alert_rule_test:
      - { alertname: CachetailNoLeader, eval_time: 6m }
      - alertname: CachetailNoLeader
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, job: cachetail }
            exp_annotations:
              summary: cachetail has no leader, so its cache is going stale.
              runbook: docs/runbook.md#cachetailnoleader

  - interval: 1m
    input_series:
      - series: up{job="cachetail", instance="a"}
        values: 1x15 stale
      - series: up{job="other", instance="c"}
        values: 1x30
    alert_rule_test:
      - { alertname: CachetailNotScraped, eval_time: 25m }
      - alertname: CachetailNotScraped
        eval_time: 26m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No job has a name that starts with "cachetail", so nothing notices a daemon that stops.
              runbook: docs/runbook.md#cachetailnotscraped

  - interval: 1m
    input_series:
      - series: up{job="cachetail", instance="a"}
        values: 0x10
      - series: up{job="cachetail", instance="b"}
        values: 1x10
      - series: up{job="other", instance="c"}
        values: 0x10
    alert_rule_test:
      - { alertname: CachetailDown, eval_time: 4m }
      - alertname: CachetailDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: cachetail, instance: a }
            exp_annotations:
              summary: a does not answer.
              runbook: docs/runbook.md#cachetaildown

  - interval: 1m
    input_series:
      - series: cachetail_leader{job="cachetail", instance="a"}
        values: 1x20
      - series: cachetail_leader{job="cachetail", instance="b"}
        values: 0x9 1x10
    alert_rule_test:
      - { alertname: CachetailTwoLeaders, eval_time: 14m }
      - alertname: CachetailTwoLeaders
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: cachetail }
            exp_annotations:
              summary: cachetail has 2 leaders.
              runbook: docs/runbook.md#cachetailtwoleaders

  - interval: 1m
    input_series:
      - series: cachetail_ready{job="cachetail", instance="a"}
        values: 0x5
      - series: cachetail_ready{job="cachetail", instance="b"}
        values: 0 1x4
    alert_rule_test:
      - { alertname: CachetailNotReady, eval_time: 1m }
      - alertname: CachetailNotReady
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: cachetail, instance: a }
            exp_annotations:
              summary: a cannot follow or apply changes.
              runbook: docs/runbook.md#cachetailnotready

  - interval: 1m
    input_series:
      - series: cachetail_lag_seconds{job="cachetail", instance="a"}
        values: 0+60x5
      - series: cachetail_lag_seconds{job="cachetail", instance="b"}
        values: 0 90 90 0 0 0
    alert_rule_test:
      - { alertname: CachetailLagging, eval_time: 2m }
      - alertname: CachetailLagging
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: cachetail, instance: a }
            exp_annotations:
              summary: a is 3m 0s behind the binlog.
              runbook: docs/runbook.md#cachetaillagging

  - interval: 1m
    input_series:
      - series: cachetail_position_age_seconds{job="cachetail", instance="a"}
        values: 0+60x30
      - series: cachetail_position_age_seconds{job="cachetail", instance="b"}
        values: 2x30
    alert_rule_test:
      - { alertname: CachetailPositionStuck, eval_time: 20m }
      - alertname: CachetailPositionStuck
        eval_time: 21m
        exp_alerts:
          - exp_labels: { severity: warning, job: cachetail, instance: a }
            exp_annotations:
              summary: The saved position of a is 21m 0s old.
              runbook: docs/runbook.md#cachetailpositionstuck

  - interval: 1m
    input_series:
      - series: cachetail_visibility_wait_seconds{job="cachetail", instance="a", server="replica:3306"}
        values: 0+60x5
      - series: cachetail_visibility_wait_seconds{job="cachetail", instance="a", server="source:3306"}
        values: 0x5
      - series: cachetail_visibility_wait_seconds{job="cachetail", instance="b", server="replica:3306"}
        values: 90x5
      - series: cachetail_leader{job="cachetail", instance="a"}
        values: 1x5
      - series: cachetail_leader{job="cachetail", instance="b"}
        values: 0x5
    alert_rule_test:
      - { alertname: CachetailChangesNotReadable, eval_time: 3m }
      - alertname: CachetailChangesNotReadable
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, job: cachetail, instance: a, server: "replica:3306" }
            exp_annotations:
              summary: Changes are not readable on replica:3306, so second deletes wait.
              runbook: docs/runbook.md#cachetailchangesnotreadable

  - interval: 1m
    input_series:
      - series: cachetail_connected{job="cachetail", instance="a", server="rabbitmq"}
        values: 0x10
      - series: cachetail_connected{job="cachetail", instance="a", server="mysql"}
        values: 0x10
      - series: cachetail_connected{job="cachetail", instance="b", server="rabbitmq"}
        values: 1x10
    alert_rule_test:
      - { alertname: CachetailBrokerAway, eval_time: 4m }
      - alertname: CachetailBrokerAway
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: cachetail, instance: a, server: rabbitmq }
            exp_annotations:
              summary: a cannot reach RabbitMQ, so failed keys cannot be queued.
              runbook: docs/runbook.md#cachetailbrokeraway

  - interval: 1m
    input_series:
      - series: cachetail_reload_failed{job="cachetail", instance="a"}
        values: 1x5
      - series: cachetail_reload_failed{job="cachetail", instance="b"}
        values: 1 0x4
    alert_rule_test:
      - { alertname: CachetailReloadFailed, eval_time: 1m }
      - alertname: CachetailReloadFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, job: cachetail, instance: a }
            exp_annotations:
              summary: a has refused its config file, and runs earlier rules.
              runbook: docs/runbook.md#cachetailreloadfailed

  - interval: 1m
    input_series:
      - series: cachetail_rule_broken{job="cachetail", instance="a", rule="product"}
        values: 1x5
      - series: cachetail_rule_broken{job="cachetail", instance="a", rule="other"}
        values: 0x5
      - series: cachetail_rule_broken{job="cachetail", instance="b", rule="other"}
        values: 1x5
      - series: cachetail_leader{job="cachetail", instance="a"}
        values: 1x5
      - series: cachetail_leader{job="cachetail", instance="b"}
        values: 0x5
    alert_rule_test:
      - { alertname: CachetailRuleBroken, eval_time: 1m }
      - alertname: CachetailRuleBroken
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, job: cachetail, instance: a, rule: product }
            exp_annotations:
              summary: Rule product does not fit its table.
              runbook: docs/runbook.md#cachetailrulebroken

  - interval: 1m
    input_series:
      - series: cachetail_operations_total{job="cachetail", instance="a", rule="product"}
        values: 0+600x40
      - series: cachetail_keys_removed_total{job="cachetail", instance="a", rule="product"}
        values: 0x40
      - series: cachetail_operations_total{job="cachetail", instance="a", rule="other"}
        values: 0+600x40
      - series: cachetail_keys_removed_total{job="cachetail", instance="a", rule="other"}
        values: 0+1x40
      - series: cachetail_operations_total{job="cachetail", instance="a", rule="rewrite"}
        values: 0+600x40
      - series: cachetail_keys_written_total{job="cachetail", instance="a", rule="rewrite"}
        values: 0+600x40
      - series: cachetail_operations_total{job="cachetail", instance="a", rule="quiet"}
        values: 0+1x40
    alert_rule_test:
      - { alertname: CachetailRuleRemovesNothing, eval_time: 30m }
      - alertname: CachetailRuleRemovesNothing
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, job: cachetail, rule: product }
            exp_annotations:
              summary: Rule product has sent over 1,000 keys in 6 hours, and none existed.
              runbook: docs/runbook.md#cachetailruleremovesnothing

  - interval: 1m
    input_series:
      - series: cachetail_audits_total{job="cachetail", instance="a", rule="product", outcome="stale"}
        values: 0x4 1x5
      - series: cachetail_audits_total{job="cachetail", instance="a", rule="other", outcome="fresh"}
        values: 0+9x10
    alert_rule_test:
      - { alertname: CachetailStaleKeys, eval_time: 4m }
      - alertname: CachetailStaleKeys
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: cachetail, rule: product }
            exp_annotations:
              summary: The auditor found stale keys of rule product.
              runbook: docs/runbook.md#cachetailstalekeys

  - interval: 1m
    input_series:
      - series: cachetail_failures_total{job="cachetail", instance="a", rule="product"}
        values: 0+1x15
      - series: cachetail_failures_total{job="cachetail", instance="a", rule="other"}
        values: 0 500x14
    alert_rule_test:
      - { alertname: CachetailKeysFailing, eval_time: 10m }
      - alertname: CachetailKeysFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, job: cachetail, rule: product }
            exp_annotations:
              summary: Keys of rule product keep failing.
              runbook: docs/runbook.md#cachetailkeysfailing

  - interval: 1m
    input_series:
      - series: cachetail_queue_depth{job="cachetail", instance="a", store="rabbitmq", queue="dead"}
        values: 0x4 3x5
      - series: cachetail_queue_depth{job="cachetail", instance="b", store="rabbitmq", queue="dead"}
        values: 0x4 3x5
      - series: cachetail_queue_depth{job="cachetail", instance="a", store="rabbitmq", queue="due"}
        values: 9x10
    alert_rule_test:
      - { alertname: CachetailDeadLetters, eval_time: 5m }
      - alertname: CachetailDeadLetters
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: cachetail }
            exp_annotations:
              summary: cachetail has 3 dead letters, whose keys may be stale.
              runbook: docs/runbook.md#cachetaildeadletters

  - interval: 1m
    input_series:
      - series: cachetail_sweeps_skipped_total{job="cachetail", instance="a", rule="product"}
        values: 0x4 1x5
      - series: cachetail_sweeps_skipped_total{job="cachetail", instance="a", rule="other"}
        values: 4x10
    alert_rule_test:
      - { alertname: CachetailSweepSkipped, eval_time: 4m }
      - alertname: CachetailSweepSkipped
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: cachetail, rule: product }
            exp_annotations:
              summary: Rule product needed a sweep and cannot be swept, so its keys may be stale.
              runbook: docs/runbook.md#cachetailsweepskipped

  - interval: 1m
    input_series:
      - series: cachetail_sweep_requests_total{job="cachetail", instance="a", rule="product", cause="statement"}
        values: 0+1x70
      - series: cachetail_sweep_requests_total{job="cachetail", instance="a", rule="other", cause="ddl"}
        values: 0 50x69
    alert_rule_test:
      - { alertname: CachetailSweepingOften, eval_time: 60m }
      - alertname: CachetailSweepingOften
        eval_time: 61m
        exp_alerts:
          - exp_labels: { severity: warning, job: cachetail, rule: product, cause: statement }
            exp_annotations:
              summary: Rule product has been swept again and again for an hour (statement).
              runbook: docs/runbook.md#cachetailsweepingoften

  - interval: 1m
    input_series:
      - series: cachetail_feed_confirmed_timestamp_seconds{job="cachetail", instance="a"}
        values: 0x10
      - series: cachetail_leader{job="cachetail", instance="a"}
        values: 1x10
      - series: cachetail_feed_confirmed_timestamp_seconds{job="cachetail", instance="b"}
        values: 0x10
      - series: cachetail_leader{job="cachetail", instance="b"}
        values: 0x10
    alert_rule_test:
      - { alertname: CachetailFeedLagging, eval_time: 7m }
      - alertname: CachetailFeedLagging
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, job: cachetail, instance: a }
            exp_annotations:
              summary: The feed of a is 8m 0s behind.
              runbook: docs/runbook.md#cachetailfeedlagging
