# Prometheus alert rules for the metrics of queries.yaml.
groups:
  - name: bgverify
    rules:
      - alert: BgverifyDamage
        expr: bgverify_open_errors > 0
        labels:
          severity: critical
        annotations:
          summary: Damaged data on {{ $labels.instance }}
          description: SELECT * FROM bgverify.findings

      - alert: BgverifyWarnings
        expr: bgverify_open_warnings > 0
        labels:
          severity: warning
        annotations:
          summary: Open bgverify warnings on {{ $labels.instance }}
          description: SELECT * FROM bgverify.findings

      - alert: BgverifyStopped
        expr: bgverify_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Verification has stopped on {{ $labels.instance }}
          description: See the server log.

      - alert: BgverifyOverdue
        expr: bgverify_pass_overdue == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A verification pass is overdue on {{ $labels.instance }}
          description: SELECT * FROM bgverify.status

      - alert: BgverifyIncomplete
        expr: bgverify_last_pass_incomplete == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The last verification pass was incomplete on {{ $labels.instance }}
          description: SELECT * FROM bgverify.status

      - alert: BgverifyChecksumsOff
        expr: bgverify_checksums_enabled == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Data checksums are off on {{ $labels.instance }}
          description: Stop the server and run pg_checksums --enable.

      - alert: BgverifyAlertsFailing
        expr: bgverify_alerts_failing == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: bgverify cannot deliver alerts from {{ $labels.instance }}
          description: SELECT * FROM bgverify.endpoints

      - alert: BgverifyMissing
        expr: max_over_time(bgverify_up[1d]) unless bgverify_up
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: No bgverify metrics from {{ $labels.instance }}
          description: The server, the exporter or the extension has gone.
