# Each alert has an entry in docs/runbook.md and a test in alerts.test.yml.
# They expect one job for each leader with its standbys, with a name that starts with "cachetail".
groups:
  - name: cachetail-daemon
    rules:
      # Looking back an hour covers pods that have left the list of targets.
      - alert: CachetailNoLeader
        expr: |
          group by (job) (present_over_time(up{job=~"cachetail.*"}[1h]))
          unless on (job) cachetail_leader == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.job }} has no leader, so its cache is going stale.'
          runbook: docs/runbook.md#cachetailnoleader

      - alert: CachetailNotScraped
        expr: absent(up{job=~"cachetail.*"})
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: 'No job has a name that starts with "cachetail", so nothing notices a daemon that stops.'
          runbook: docs/runbook.md#cachetailnotscraped

      - alert: CachetailDown
        expr: up{job=~"cachetail.*"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} does not answer.'
          runbook: docs/runbook.md#cachetaildown

      - alert: CachetailTwoLeaders
        expr: sum by (job) (cachetail_leader) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.job }} has {{ $value }} leaders.'
          runbook: docs/runbook.md#cachetailtwoleaders

      - alert: CachetailNotReady
        expr: cachetail_ready == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} cannot follow or apply changes.'
          runbook: docs/runbook.md#cachetailnotready

      - alert: CachetailLagging
        expr: cachetail_lag_seconds > 30
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} is {{ $value | humanizeDuration }} behind the binlog.'
          runbook: docs/runbook.md#cachetaillagging

      - alert: CachetailPositionStuck
        expr: cachetail_position_age_seconds > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The saved position of {{ $labels.instance }} is {{ $value | humanizeDuration }} old.'
          runbook: docs/runbook.md#cachetailpositionstuck

      # A daemon that has stepped down keeps its last figures, hence the test for the leader.
      - alert: CachetailChangesNotReadable
        expr: cachetail_visibility_wait_seconds > 60 and on (job, instance) cachetail_leader == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'Changes are not readable on {{ $labels.server }}, so second deletes wait.'
          runbook: docs/runbook.md#cachetailchangesnotreadable

      - alert: CachetailBrokerAway
        expr: cachetail_connected{server="rabbitmq"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} cannot reach RabbitMQ, so failed keys cannot be queued.'
          runbook: docs/runbook.md#cachetailbrokeraway

      - alert: CachetailFeedLagging
        expr: |
          time() - cachetail_feed_confirmed_timestamp_seconds > 300
          and on (job, instance) cachetail_leader == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'The feed of {{ $labels.instance }} is {{ $value | humanizeDuration }} behind.'
          runbook: docs/runbook.md#cachetailfeedlagging

  - name: cachetail-rules
    rules:
      - alert: CachetailReloadFailed
        expr: cachetail_reload_failed == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} has refused its config file, and runs earlier rules.'
          runbook: docs/runbook.md#cachetailreloadfailed

      - alert: CachetailRuleBroken
        expr: cachetail_rule_broken == 1 and on (job, instance) cachetail_leader == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'Rule {{ $labels.rule }} does not fit its table.'
          runbook: docs/runbook.md#cachetailrulebroken

      # A mistyped key looks like success everywhere else.
      - alert: CachetailRuleRemovesNothing
        expr: |
          sum by (job, rule) (increase(cachetail_operations_total[6h])) > 1000
          unless sum by (job, rule) (increase(cachetail_keys_removed_total[6h])) > 0
          unless sum by (job, rule) (increase(cachetail_keys_written_total[6h])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: 'Rule {{ $labels.rule }} has sent over 1,000 keys in 6 hours, and none existed.'
          runbook: docs/runbook.md#cachetailruleremovesnothing

      - alert: CachetailStaleKeys
        expr: sum by (job, rule) (increase(cachetail_audits_total{outcome="stale"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: 'The auditor found stale keys of rule {{ $labels.rule }}.'
          runbook: docs/runbook.md#cachetailstalekeys

      - alert: CachetailKeysFailing
        expr: sum by (job, rule) (rate(cachetail_failures_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'Keys of rule {{ $labels.rule }} keep failing.'
          runbook: docs/runbook.md#cachetailkeysfailing

      - alert: CachetailDeadLetters
        expr: max by (job) (cachetail_queue_depth{queue="dead"}) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.job }} has {{ $value }} dead letters, whose keys may be stale.'
          runbook: docs/runbook.md#cachetaildeadletters

      - alert: CachetailSweepSkipped
        expr: sum by (job, rule) (increase(cachetail_sweeps_skipped_total[1h])) > 0
        labels: { severity: critical }
        annotations:
          summary: 'Rule {{ $labels.rule }} needed a sweep and cannot be swept, so its keys may be stale.'
          runbook: docs/runbook.md#cachetailsweepskipped

      - alert: CachetailSweepingOften
        expr: sum by (job, rule, cause) (increase(cachetail_sweep_requests_total[10m])) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: 'Rule {{ $labels.rule }} has been swept again and again for an hour ({{ $labels.cause }}).'
          runbook: docs/runbook.md#cachetailsweepingoften
