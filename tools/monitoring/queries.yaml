# For prometheus-postgres-exporter --extend.query-path=queries.yaml.  Its role
# needs pg_monitor, and its database needs CREATE EXTENSION bgverify.
bgverify:
  query: SELECT * FROM bgverify.metrics
  # Only in the database that the exporter is pointed at; also on standbys.
  master: true
  metrics:
    - health:
        usage: GAUGE
        description: 0 ok, 1 unknown, 2 warning, 3 corrupt
    - up:
        usage: GAUGE
        description: 1 while the verification worker runs
    - checksums_enabled:
        usage: GAUGE
        description: 1 if data checksums are on
    - open_errors:
        usage: GAUGE
        description: Open findings of severity error
    - open_warnings:
        usage: GAUGE
        description: Open findings of severity warning
    - findings_total:
        usage: COUNTER
        description: Findings opened
    - passes_total:
        usage: COUNTER
        description: Passes finished
    - pages_verified_total:
        usage: COUNTER
        description: Pages verified by passes
    - suspects_dismissed_total:
        usage: COUNTER
        description: Pages that looked damaged and proved sound
    - pass_overdue:
        usage: GAUGE
        description: 1 if no pass has completed within bgverify.overdue_after
    - last_pass_incomplete:
        usage: GAUGE
        description: 1 if the last pass had to leave something out
    - last_pass_duration_seconds:
        usage: GAUGE
        description: Duration of the last pass
    - last_complete_pass_timestamp_seconds:
        usage: GAUGE
        description: Unix time of the last complete pass, or 0
    - heartbeat_age_seconds:
        usage: GAUGE
        description: Time since the worker last showed life
    - pass_progress_ratio:
        usage: GAUGE
        description: Progress of the running pass, from 0 to 1
    - backoff_factor:
        usage: GAUGE
        description: Factor by which the pass has slowed itself
    - alerts_pending:
        usage: GAUGE
        description: Events that some endpoint has not taken yet
    - alerts_failing:
        usage: GAUGE
        description: 1 if alerts cannot be delivered
    - wal_lag_bytes:
        usage: GAUGE
        description: WAL that has yet to be read
    - wal_verified_bytes_total:
        usage: COUNTER
        description: WAL that was followed and found sound
    - wal_skipped_bytes_total:
        usage: COUNTER
        description: WAL that following left out
    - wal_verified_ratio:
        usage: GAUGE
        description: Share of the WAL that was followed, since the server started
    - fresh_pages_pending:
        usage: GAUGE
        description: Changed pages that wait to be verified
    - fresh_pages_verified_total:
        usage: COUNTER
        description: Pages verified after a checkpoint
    - fresh_pages_skipped_total:
        usage: COUNTER
        description: Changes to pages that there was no room to remember
    - fresh_pages_verified_ratio:
        usage: GAUGE
        description: Share of the pages named by followed WAL that were verified
    - deep_rounds_total:
        usage: COUNTER
        description: Rounds of deep checks that have ended
    - deep_skipped:
        usage: GAUGE
        description: Relations and databases that the last round of deep checks skipped
    - last_deep_round_timestamp_seconds:
        usage: GAUGE
        description: When the last round of deep checks ended
